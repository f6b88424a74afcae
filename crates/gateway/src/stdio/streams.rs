//! Standard input and output. Tokio's own go through a thread, which costs more than a whole call,
//! so a pipe or a socket is polled directly.

use tokio::io::{AsyncRead, AsyncWrite};

pub(super) fn input() -> Box<dyn AsyncRead + Send + Unpin> {
    #[cfg(unix)]
    if let Ok(stream) =
        unix::pollable(std::io::stdin()).and_then(tokio::net::unix::pipe::Receiver::from_file_unchecked)
    {
        return Box::new(stream);
    }
    Box::new(tokio::io::stdin())
}

pub(super) fn output() -> Box<dyn AsyncWrite + Send + Unpin> {
    #[cfg(unix)]
    if let Ok(stream) =
        unix::pollable(std::io::stdout()).and_then(tokio::net::unix::pipe::Sender::from_file_unchecked)
    {
        return Box::new(stream);
    }
    Box::new(tokio::io::stdout())
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    use std::os::unix::net::UnixStream;

    /// The stream in non-blocking mode, if it is a pipe or a socket that nothing else writes to.
    pub fn pollable(stream: impl AsFd) -> io::Result<File> {
        let open = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
        let (file, log) = (open(&stream)?, open(&io::stderr())?.metadata()?);
        let metadata = file.metadata()?;
        // Servers inherit standard error, and would share the mode.
        let is_shared = (metadata.dev(), metadata.ino()) == (log.dev(), log.ino());
        if is_shared || !(metadata.file_type().is_fifo() || metadata.file_type().is_socket()) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // std sets the mode only through its socket types, by a call that works on any descriptor.
        let socket = UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true)?;
        Ok(OwnedFd::from(socket).into())
    }
}
