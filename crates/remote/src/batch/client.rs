//! The requests with which a batch is made and collected.

use crate::http::{Body, HttpClient, HttpRequest, RateLimiter, RequestError, with_path};
use domain::{
    Error, Result,
    model::endpoint::{ConnectionConfig, Endpoint, Usage},
};
use reqwest::header::HeaderMap;
use serde_json::Value;
use std::sync::Arc;

pub struct BatchClient {
    http: HttpClient,
    url: String,
    headers: HeaderMap,
}

impl BatchClient {
    /// It has a rate limiter of its own, because the model's may be full of requests that wait for these.
    pub(super) fn new(endpoint: &Endpoint, headers: HeaderMap) -> Result<Self> {
        let connection = ConnectionConfig { budget: None, ..endpoint.connection.clone() };
        let http = HttpClient::new(endpoint, Arc::new(RateLimiter::new(connection, Usage::default())))?;
        Ok(Self { http, url: endpoint.url.clone(), headers })
    }

    /// Creates something. If the response is lost, this fails, since a second batch would be paid for too.
    pub async fn post(&self, path: &[&str], body: Body<'_>) -> Result<Value, RequestError> {
        let (url, is_once_only) = (with_path(&self.url, path), matches!(body, Body::Json(_)));
        self.http.fetch(HttpRequest { is_once_only, ..HttpRequest::new(&url, &self.headers, Some(body)) }).await
    }

    pub async fn get(&self, path: &[&str]) -> Result<Value, RequestError> {
        self.http.fetch(HttpRequest::new(&with_path(&self.url, path), &self.headers, None)).await
    }

    /// Gets a file of JSON Lines.
    pub async fn get_lines(&self, path: &[&str]) -> Result<Vec<Value>, RequestError> {
        let url = with_path(&self.url, path);
        let text =
            self.http.fetch(HttpRequest { returns_text: true, ..HttpRequest::new(&url, &self.headers, None) }).await?;
        let lines = serde_json::Deserializer::from_str(text.as_str().unwrap_or_default()).into_iter();
        lines.collect::<Result<_, _>>().map_err(|error| {
            let problem = format!("a batch's results cannot be read ({error}); resume the run to fetch them again");
            RequestError::Other(Error::Failure(problem))
        })
    }
}
