//! Prompts, resources and completion: finds the server that each request is for.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use stipule_json::{Object, Raw};
use stipule_mcp::{Peer, Reply, Request, RpcError, Upstream, Watch};
use tokio::time::timeout;

use crate::gateway::{Gateway, Server};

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
        if let Some(upstream) = self.only_upstream() {
            return forward(upstream, request, peer).await;
        }
        if let Some(list) =
            [&PROMPTS, &RESOURCES, &TEMPLATES].into_iter().find(|list| request.method == list.method)
        {
            return Ok(Object::new().with(list.items, Raw::array(&self.merge(list, Some(peer)).await)));
        }
        match &*request.method {
            "prompts/get" => forward(self.prompt_server(&mut request.params).await?, request, peer).await,
            "resources/read" => {
                let uri =
                    request.subject().ok_or_else(|| RpcError::invalid_params("`uri` must be a string"))?;
                let mut reply = Err(not_found(&uri));
                for upstream in self.resource_servers(&uri).await {
                    reply = forward(upstream, request, peer).await;
                    if reply.is_ok() {
                        break;
                    }
                }
                reply
            }
            "completion/complete" => {
                let mut reference = request.params.object("ref").unwrap_or_default();
                let upstream = match reference.str("uri").map(|uri| uri.into_owned()) {
                    Some(uri) => *self.resource_servers(&uri).await.first().ok_or_else(|| not_found(&uri))?,
                    None => self.prompt_server(&mut reference).await?,
                };
                request.params.set("ref", reference);
                if upstream.info_now().is_some_and(|info| !info.offers("completions")) {
                    return Ok(Object::new().with("completion", Raw::literal(r#"{"values":[]}"#)));
                }
                forward(upstream, request, peer).await
            }
            method => Err(RpcError::no_such_method(method)),
        }
    }

    /// Subscribes to a resource at the server that has it.
    pub(crate) async fn watch(&self, uri: &str) -> Result<Watch, RpcError> {
        let candidates = match self.only_upstream() {
            Some(upstream) => vec![upstream],
            None => self.resource_servers(uri).await,
        };
        let mut watch = Err(not_found(uri));
        for upstream in candidates {
            watch = upstream.watch(uri).await;
            if watch.is_ok() {
                break;
            }
        }
        watch
    }

    fn offering(&self, capability: &'static str) -> impl Iterator<Item = (usize, &Server, &Arc<Upstream>)> {
        let all = self
            .servers
            .iter()
            .enumerate()
            .filter_map(|(index, server)| Some((index, server, server.upstream()?)));
        all.filter(move |(.., upstream)| upstream.info_now().is_some_and(|info| info.offers(capability)))
    }

    async fn merge(&self, list: &'static List, peer: Option<&Peer>) -> Vec<Raw> {
        let _ = self.await_tools().await;
        let servers: Vec<_> = self.offering(list.capability).collect();
        let pages = join_all(
            servers
                .iter()
                .map(|(.., upstream)| timeout(LIST_PATIENCE, upstream.list(list.method, list.items, peer))),
        )
        .await;
        let (mut merged, mut routes) = (Vec::new(), HashMap::default());
        for ((index, server, _), items) in servers.into_iter().zip(pages) {
            let items = items.unwrap_or_else(|_| Err("it took too long".to_owned()));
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
    async fn prompt_server(&self, params: &mut Object) -> Result<&Arc<Upstream>, RpcError> {
        let name = params.str("name").unwrap_or_default().into_owned();
        let find =
            || self.routes.0.lock().get(&PROMPTS)?.get(&name).and_then(|index| self.servers.get(*index));
        if find().is_none() {
            self.merge(&PROMPTS, None).await;
        }
        let found = find().and_then(|server| Some((name.strip_prefix(&server.prefix)?, server.upstream()?)));
        let (own_name, upstream) =
            found.ok_or_else(|| RpcError::invalid_params(format_args!("Unknown prompt: {name:.128}")))?;
        params.set("name", own_name);
        Ok(upstream)
    }

    /// The server that lists `uri` or a template for it. A resource need not be listed, so failing that, all of them.
    async fn resource_servers(&self, uri: &str) -> Vec<&Arc<Upstream>> {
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
            self.servers.get(*listed.or_else(|| Some(templated()?.1))?)?.upstream()
        };
        if find().is_none() {
            tokio::join!(self.merge(&RESOURCES, None), self.merge(&TEMPLATES, None));
        }
        find().map_or_else(
            || self.offering("resources").map(|(.., upstream)| upstream).collect(),
            |upstream| vec![upstream],
        )
    }
}

async fn forward(upstream: &Upstream, request: &Request, peer: &Peer) -> Reply {
    upstream.request(request, Some(peer)).await.map_err(RpcError::internal)?
}

fn not_found(uri: &str) -> RpcError {
    RpcError::invalid_params("Resource not found").with_data(Object::new().with("uri", uri))
}
