//! The GET requests with which providers identify a server.

use crate::http::{HttpClient, HttpRequest, RequestError, without_v1};
use domain::{Result, model::endpoint::Endpoint};
use reqwest::header::HeaderMap;
use serde_json::Value;
use std::collections::HashMap;

/// Sends GET requests on a provider's behalf. Responses are cached, so that a route which several providers look at is
/// requested only once.
pub struct Discovery<'a> {
    pub endpoint: &'a Endpoint,
    client: &'a HttpClient,
    auth_headers: HeaderMap,
    /// The response to each URL, under the current `auth_headers`.
    responses: HashMap<String, Value>,
}

impl<'a> Discovery<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, client: &'a HttpClient) -> Self {
        Self { endpoint, client, auth_headers: HeaderMap::new(), responses: HashMap::new() }
    }

    /// Switches to the next provider's headers. If they differ, the server may respond differently, so the cache is
    /// cleared.
    pub(super) fn authenticate_with(&mut self, auth_headers: &HeaderMap) {
        if self.auth_headers != *auth_headers {
            self.auth_headers = auth_headers.clone();
            self.responses.clear();
        }
    }

    /// Returns null if the server rejects the request, as it does for a route that it does not have.
    pub async fn get(&mut self, url: &str) -> Result<Value> {
        if let Some(json) = self.responses.get(url) {
            return Ok(json.clone());
        }
        let json = match self.client.fetch(HttpRequest::new(url, &self.auth_headers, None)).await {
            Err(RequestError::Rejected(_)) => Value::Null,
            other => other?,
        };
        self.responses.insert(url.into(), json.clone());
        Ok(json)
    }

    /// Gets a route that lies outside `/v1`.
    pub async fn get_at_root(&mut self, route: &str) -> Result<Value> {
        let url = format!("{}/{route}", without_v1(&self.endpoint.url));
        self.get(&url).await
    }
}
