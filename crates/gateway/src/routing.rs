//! Prompts, resources and completion: finds the server that each request is for.

use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use stipule_json::{Object, Raw};
use stipule_mcp::{Peer, Reply, Request, RpcError, Watch};
use tokio::time::timeout;

use crate::gateway::{Gateway, Server};
use crate::isolation::UpstreamHandle;

/// How long a merged list waits for one slow server.
const LIST_PATIENCE: Duration = Duration::from_secs(8);

/// A list that is merged from all servers.
#[derive(PartialEq, Eq, Hash)]
struct List {
    method: &'static str,
    capability: &'static str,
    items: &'static str,
    /// The member of an item that requests name it by.
    id: &'static str,
}

const PROMPTS: List = List { method: "prompts/list", capability: "prompts", items: "prompts", id: "name" };
const RESOURCES: List =
    List { method: "resources/list", capability: "resources", items: "resources", id: "uri" };
const TEMPLATES: List = List {
    method: "resources/templates/list",
    capability: "resources",
    items: "resourceTemplates",
    id: "uriTemplate",
};

/// The position of the server that last listed each prompt, resource and template.
#[derive(Default)]
pub(crate) struct Routes(Mutex<HashMap<&'static List, HashMap<String, usize>>>);

impl Gateway {
    pub(crate) async fn route(&self, request: &mut Request, peer: &Peer) -> Reply {
        let caller = &*peer.caller;
        if self.only_upstream().is_some() {
            return self.forward(0, request, peer).await;
        }
        if let Some(list) =
            [&PROMPTS, &RESOURCES, &TEMPLATES].into_iter().find(|list| request.method == list.method)
        {
            return Ok(
                Object::new().with(list.items, Raw::array(&self.merge(list, caller, Some(peer)).await))
            );
        }
        match &*request.method {
            "prompts/get" => {
                let server = self.prompt_server(&mut request.params, caller).await?;
                self.forward(server, request, peer).await
            }
            "resources/read" => {
                let uri =
                    request.subject().ok_or_else(|| RpcError::invalid_params("`uri` must be a string"))?;
                let mut reply = Err(not_found(&uri));
                for server in self.resource_servers(&uri, caller).await {
                    reply = self.forward(server, request, peer).await;
                    if reply.is_ok() {
                        break;
                    }
                }
                reply
            }
            "completion/complete" => {
                let mut reference = request.params.object("ref").unwrap_or_default();
                let server = match reference.str("uri").map(|uri| uri.into_owned()) {
                    Some(uri) => {
                        *self.resource_servers(&uri, caller).await.first().ok_or_else(|| not_found(&uri))?
                    }
                    None => self.prompt_server(&mut reference, caller).await?,
                };
                request.params.set("ref", reference);
                let info = self.upstream(server).and_then(|upstream| upstream.info_now());
                if info.is_some_and(|info| !info.offers("completions")) {
                    return Ok(Object::new().with("completion", Raw::literal(r#"{"values":[]}"#)));
                }
                self.forward(server, request, peer).await
            }
            method => Err(RpcError::no_such_method(method)),
        }
    }

    /// Subscribes to a resource at the server that has it.
    pub(crate) async fn watch(&self, uri: &str, caller: &str) -> Result<Watch, RpcError> {
        let candidates = match self.only_upstream() {
            Some(_) => vec![0],
            None => self.resource_servers(uri, caller).await,
        };
        let mut watch = Err(not_found(uri));
        for server in candidates {
            watch = self.reach(server, caller)?.watch(uri).await;
            if watch.is_ok() {
                break;
            }
        }
        watch
    }

    fn reach(&self, server: usize, caller: &str) -> Result<UpstreamHandle<'_>, RpcError> {
        let upstream = self.upstream_for(server, caller);
        upstream.ok_or_else(|| RpcError::internal("the server is not running"))?.map_err(RpcError::internal)
    }

    async fn forward(&self, server: usize, request: &Request, peer: &Peer) -> Reply {
        self.reach(server, &peer.caller)?.request(request, Some(peer)).await.map_err(RpcError::internal)?
    }

    fn offering(&self, capability: &'static str) -> impl Iterator<Item = (usize, &Server)> {
        self.servers.iter().enumerate().filter(move |(_, server)| {
            server
                .upstream()
                .and_then(|upstream| upstream.info_now())
                .is_some_and(|info| info.offers(capability))
        })
    }

    async fn list_of(
        &self,
        server: usize,
        list: &List,
        caller: &str,
        peer: Option<&Peer>,
    ) -> Result<Vec<Raw>, String> {
        let upstream = self.reach(server, caller).map_err(|error| error.to_string())?;
        let items = timeout(LIST_PATIENCE, upstream.list(list.method, list.items, peer)).await;
        items.unwrap_or_else(|_| Err("it took too long".to_owned()))
    }

    async fn merge(&self, list: &'static List, caller: &str, peer: Option<&Peer>) -> Vec<Raw> {
        let _ = self.await_tools().await;
        let servers: Vec<_> = self.offering(list.capability).collect();
        let pages = join_all(servers.iter().map(|(index, _)| self.list_of(*index, list, caller, peer))).await;
        let (mut merged, mut routes) = (Vec::new(), HashMap::default());
        for ((index, server), items) in servers.into_iter().zip(pages) {
            let items = items.inspect_err(|reason| {
                tracing::warn!("server `{}` did not answer {}: {reason}", server.name, list.method)
            });
            for mut item in items.unwrap_or_default().iter().filter_map(Raw::as_object) {
                let mut id = item.str(list.id).unwrap_or_default().into_owned();
                if *list == PROMPTS && !server.prefix.is_empty() {
                    id.insert_str(0, &server.prefix);
                    item.set(list.id, &*id);
                }
                if *routes.entry(id.clone()).or_insert(index) == index {
                    merged.push(item.into());
                } else {
                    tracing::warn!("`{id}` of server `{}` is hidden by an earlier server's", server.name);
                }
            }
        }
        self.routes.0.lock().insert(list, routes);
        merged
    }

    /// The server of the prompt that `params` names, which is given its name there.
    async fn prompt_server(&self, params: &mut Object, caller: &str) -> Result<usize, RpcError> {
        let name = params.str("name").unwrap_or_default().into_owned();
        let find = || self.routes.0.lock().get(&PROMPTS)?.get(&name).copied();
        if find().is_none() {
            self.merge(&PROMPTS, caller, None).await;
        }
        let found =
            find().and_then(|index| Some((name.strip_prefix(&self.servers.get(index)?.prefix)?, index)));
        let (own_name, server) =
            found.ok_or_else(|| RpcError::invalid_params(format_args!("Unknown prompt: {name:.128}")))?;
        params.set("name", own_name);
        Ok(server)
    }

    /// The server that lists `uri` or a template for it. A resource need not be listed, so failing that, all of them.
    async fn resource_servers(&self, uri: &str, caller: &str) -> Vec<usize> {
        let find = || {
            let routes = self.routes.0.lock();
            let listed = [&RESOURCES, &TEMPLATES].into_iter().find_map(|list| routes.get(list)?.get(uri));
            let stems = routes
                .get(&TEMPLATES)
                .into_iter()
                .flatten()
                .filter_map(|(template, index)| Some((template.split_once('{')?.0, index)));
            let templated = || {
                stems
                    .filter(|(stem, _)| uri.starts_with(stem))
                    .max_by_key(|(stem, index)| (stem.len(), std::cmp::Reverse(*index)))
            };
            listed.or_else(|| Some(templated()?.1)).copied()
        };
        if find().is_none() {
            tokio::join!(self.merge(&RESOURCES, caller, None), self.merge(&TEMPLATES, caller, None));
        }
        find()
            .map_or_else(|| self.offering("resources").map(|(index, _)| index).collect(), |index| vec![index])
    }
}

fn not_found(uri: &str) -> RpcError {
    RpcError::invalid_params("Resource not found").with_data(Object::new().with("uri", uri))
}
