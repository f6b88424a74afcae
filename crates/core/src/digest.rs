use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

/// 128 bits that stand for a list of texts. Each is hashed with its length, so no two lists collide
/// by moving a boundary.
pub(crate) fn digest_bytes(parts: &[&str]) -> [u8; 16] {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
    }
    let mut bytes = [0; 16];
    hasher.finalize_xof().fill(&mut bytes);
    bytes
}

/// [`digest_bytes`] as 22 characters that are safe in a key.
pub(crate) fn digest(parts: &[&str]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest_bytes(parts))
}
