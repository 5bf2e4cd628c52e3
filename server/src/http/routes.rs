//! The list of routes, from which both the router and the OpenAPI description are made. A route's parameters, body and
//! answer are read off its handler's signature, so the two cannot part.

use super::{
    access::{Access, authorise},
    redacting::redact,
    reply::{Download, Refusal, WithCookie},
};
use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, Query, Request, State},
    handler::Handler,
    http::Method,
    middleware::{self, Next},
    response::Response,
    routing::{MethodFilter, MethodRouter, on},
};
use domain::{
    Error,
    api::{people::UserRole, views::ErrorResponse},
    error::unknown,
};
use runner::Workbench;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    summary: &'static str,
    access: Access,
    handler: MethodRouter<Workbench>,
    describe: fn(&mut Operation),
}

/// `call` is a method and a path, as in `GET /api/runs`.
pub fn route<H, T: 'static, Arguments>(call: &'static str, summary: &'static str, handler: H) -> Route
where
    H: Handler<T, Workbench> + Signature<Arguments>,
{
    Route { summary, describe: H::describe, ..view(call, handler) }
}

/// One that serves the dashboard's pages. It may change with them, so it is not described.
pub fn view<H: Handler<T, Workbench>, T: 'static>(call: &'static str, handler: H) -> Route {
    let (method, path) = call.split_once(' ').expect("a method and a path");
    let method: Method = method.parse().expect("a method");
    let filter = MethodFilter::try_from(method.clone()).expect("a common method");
    let access = Access::Least(if method == Method::GET { UserRole::Viewer } else { UserRole::Editor });
    Route { method, path, access, summary: "", handler: on(filter, handler), describe: |_| () }
}

impl Route {
    /// In place of viewers for a GET, and editors for anything else.
    pub fn open_to(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// In place of axum's 2 MB.
    pub fn taking_up_to(self, bytes: u64) -> Self {
        Self { handler: self.handler.layer(DefaultBodyLimit::max(bytes as usize)), ..self }
    }
}

pub fn router(routes: Vec<Route>, workbench: &Workbench) -> Router<Workbench> {
    routes.into_iter().fold(Router::new(), |router, Route { path, mut handler, access, summary, describe, .. }| {
        if !summary.is_empty() {
            handler = handler.route_layer(middleware::from_fn_with_state(describe, refuse_unknown_parameters));
        }
        handler = handler.route_layer(middleware::from_fn_with_state((workbench.clone(), access), redact));
        router.route(path, handler.route_layer(middleware::from_fn_with_state(access, authorise)))
    })
}

/// Ignored, a script's misspelt filter would give a plausible result of another question.
async fn refuse_unknown_parameters(
    State(describe): State<fn(&mut Operation)>,
    Query(given): Query<Vec<(String, String)>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if !given.is_empty() {
        let (inputs, answers) = &mut generators();
        let mut operation = Operation { json: json!({ "parameters": [] }), inputs, answers };
        describe(&mut operation);
        let known =
            || operation.json["parameters"].as_array().into_iter().flatten().filter_map(|own| own["name"].as_str());
        if let Some((name, _)) = given.iter().find(|(name, _)| known().all(|own| own != name)) {
            return Err(Error::Input(unknown("parameter", name, known())).into());
        }
    }
    Ok(next.run(request).await)
}

/// For what routes take, and for what they give.
fn generators() -> (SchemaGenerator, SchemaGenerator) {
    let settings = SchemaSettings::draft2020_12()
        .with(|own| (own.definitions_path, own.meta_schema) = ("/components/schemas".into(), None));
    (
        settings.clone().with(|own| own.inline_subschemas = true).into_generator(),
        settings.for_serialize().into_generator(),
    )
}

pub fn openapi(routes: &[Route]) -> Value {
    let ((mut inputs, mut answers), mut paths) = (generators(), json!({}));
    for Route { method, path, summary, describe, .. } in routes.iter().filter(|route| !route.summary.is_empty()) {
        let named = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Value = named
            .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }))
            .collect();
        let words =
            path["/api".len()..].split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
        let id = words.fold(method.as_str().to_lowercase(), |id, word| format!("{id}_{word}"));
        let refused = json!({
            "description": "What was wrong, and what to do",
            "content": { "application/json": { "schema": answers.subschema_for::<ErrorResponse>() } },
        });
        let json = json!({ "operationId": id, "summary": summary, "parameters": parameters, "responses": { "default": refused } });
        let mut operation = Operation { json, inputs: &mut inputs, answers: &mut answers };
        describe(&mut operation);
        paths[*path][method.as_str().to_lowercase()] = operation.json;
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Throughline", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION") },
        "paths": paths,
        "components": { "schemas": answers.take_definitions(true), "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } } },
        "security": [{}, { "token": [] }],
    })
}

pub struct Operation<'a> {
    json: Value,
    inputs: &'a mut SchemaGenerator,
    pub answers: &'a mut SchemaGenerator,
}

impl Operation<'_> {
    fn takes(&mut self, media_type: &str, schema: Value) {
        self.json["requestBody"] = json!({ "required": true, "content": { media_type: { "schema": schema } } });
    }

    pub fn gives(&mut self, media_type: &str, schema: Value) {
        let done = &mut self.json["responses"]["200"];
        done["description"] = "Done".into();
        done["content"][media_type] = json!({ "schema": schema });
    }
}

/// An argument of a handler.
pub trait Input {
    fn describe(_: &mut Operation) {}
}

impl<T> Input for State<T> {}

impl<T> Input for Path<T> {}

impl<T> Input for Extension<T> {}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.inputs.subschema_for::<T>().to_value();
        for (name, own) in schema["properties"].as_object().into_iter().flatten() {
            let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
            let parameter = json!({ "name": name, "in": "query", "required": required, "schema": own });
            operation.json["parameters"].as_array_mut().into_iter().for_each(|all| all.push(parameter.clone()));
        }
    }
}

impl<T: JsonSchema> Input for Json<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.inputs.subschema_for::<T>().to_value();
        operation.takes("application/json", schema);
    }
}

impl Input for Bytes {
    fn describe(operation: &mut Operation) {
        operation.takes("application/octet-stream", json!({}));
    }
}

impl Input for String {
    fn describe(operation: &mut Operation) {
        operation.takes("text/csv", json!({ "type": "string" }));
    }
}

/// What a handler returns.
pub trait Output {
    fn describe(operation: &mut Operation);
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.answers.subschema_for::<T>().to_value();
        operation.gives("application/json", schema);
    }
}

impl<T: Output> Output for Result<T, Refusal> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> Output for WithCookie<T> {
    fn describe(operation: &mut Operation) {
        <Json<T> as Output>::describe(operation);
    }
}

/// A kind of file says its own media types.
impl<Kind: Output> Output for Download<Kind> {
    fn describe(operation: &mut Operation) {
        Kind::describe(operation);
    }
}

pub trait Signature<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! signatures {
    ($(($($argument:ident),*))*) => {$(
        impl<F: FnOnce($($argument),*) -> R, R: Future<Output: Output>, $($argument: Input),*> Signature<($($argument,)*)> for F {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                <R::Output as Output>::describe(operation);
            }
        }
    )*};
}

signatures!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E));
