//! The `Mcp-Param-*` headers that repeat a call's arguments.

use std::borrow::Cow;

use stipule::Permit;
use stipule_json::Raw;
use stipule_mcp::{Request, RpcError, code, headers};

use crate::Gateway;

impl Gateway {
    pub(super) fn check_mirrors(
        &self,
        tool: &str,
        arguments: &Raw,
        request: &Request,
    ) -> Result<(), RpcError> {
        let all = self.tools.mirrors.load();
        let Some(mirrors) = all.get(tool) else { return Ok(()) };
        for (header, text) in mirrors.expected(arguments) {
            let sent = request
                .mirrored
                .iter()
                .filter(|(name, _)| name == header)
                .map(|(_, value)| headers::decode(value));
            if !sent.eq(text.as_deref().map(|text| Some(Cow::Borrowed(text)))) {
                return Err(RpcError::new(
                    code::HEADER_MISMATCH,
                    format_args!("the header {header} does not match the arguments"),
                ));
            }
        }
        Ok(())
    }

    /// Makes them afresh, since a rule may have changed the arguments.
    pub(super) fn set_mirrors(&self, permit: &Permit, request: &mut Request) {
        let all = self.tools.mirrors.load();
        let Some(mirrors) = all.get(permit.plan().name()) else { return };
        for (header, text) in mirrors.expected(permit.arguments()) {
            request.mirrored.retain(|(name, _)| name != header);
            request.mirrored.extend(text.map(|text| (header.clone(), headers::encode(&text))));
        }
    }
}
