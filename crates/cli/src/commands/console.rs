//! `console`: a gateway with no servers, on the state that the real ones use.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use stipule::{Caller, Gate, Right, TaskId};
use stipule_gateway::http::{self, Door, Listener};
use stipule_gateway::{Gateway, Live, ServerSpec, Settings};

use super::operate::operator;
use super::serve::parse_address;
use crate::Report;
use crate::options::Options;
use crate::signals::stop_signal;

#[derive(clap::Args)]
pub struct Console {
    /// The loopback address to listen on [default: any free port]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
}

impl Console {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let stop = stop_signal()?;
        let (project, store) = options.project_and_state()?;
        let others = options.contract.is_none().then(|| options.states()).transpose()?;
        let address = self.listen.unwrap_or(SocketAddr::from(([127, 0, 0, 1], 0)));
        ensure!(
            address.ip().is_loopback(),
            "this console is for one machine; for a team, `stipule serve` has it at /console"
        );

        let token = format!("{:032x}", rand::random::<u128>());
        let caller =
            Caller { id: operator(), scopes: vec![Right::Operate.scope().to_owned()], ..Caller::default() };
        let mut door = Door::guarded();
        door.add_token(&token, caller)?;
        let listener = Listener::bind(address, door, false)?;
        let idle =
            |name: &String| ServerSpec { name: name.clone(), location: None, era: None, definitions: None };
        let live = Live::new(Gateway::start(Settings {
            gate: Gate::builder(Arc::clone(&project.contract), store).build(),
            servers: project.contract.file.servers.keys().map(idle).collect(),
            approve_in_client: false,
            unnamed_task: TaskId::Shared(String::new()),
        }));
        // It is not handed to a browser, since every user of the machine can read a command line.
        writeln!(std::io::stdout(), "{}/console#token={token}", listener.origin())?;
        anstream::eprintln!(
            "Open that link. Whoever has it can approve calls, until you stop this with Ctrl-C."
        );
        Ok(http::serve_console(&live, &listener, others, stop).await.map(|()| Report::Clean)?)
    }
}
