//! Generates the OpenAPI description with aide, which reads each route's parameters, body and response from its
//! handler's signature.

use aide::{
    OperationInput, OperationOutput,
    axum::{ApiRouter, routing::ApiMethodDocs},
    generate,
    openapi::{OpenApi, Operation, Parameter, SecurityScheme},
    operation::{ParamLocation, add_parameters, parameters_from_schema},
    transform::{TransformOpenApi, TransformOperation},
};
use axum::{Json, http::Method};
use domain::api::views::ErrorResponse;
use schemars::{generate::SchemaSettings, json_schema};
use serde_json::json;

/// What the OpenAPI description says about one route.
#[derive(Clone, Copy)]
pub struct RouteDocs {
    summary: &'static str,
    add_request: fn(TransformOperation) -> TransformOperation,
    add_response: fn(TransformOperation) -> TransformOperation,
}

impl RouteDocs {
    /// For a handler that takes the extractors `I` and returns `O`.
    pub fn new<I: OperationInput, O: OperationOutput>(summary: &'static str) -> Self {
        Self {
            summary,
            add_request: |operation| operation.input::<I>(),
            add_response: |operation| operation.response_with::<200, O, _>(|response| response.description("Done")),
        }
    }

    /// The names of the query parameters that the route takes.
    pub fn query_parameters(&self) -> Vec<String> {
        let mut operation = Operation::default();
        use_request_schemas();
        let _ = (self.add_request)(TransformOperation::new(&mut operation));
        let name = |parameter| match parameter {
            Parameter::Query { parameter_data, .. } => Some(parameter_data.name),
            _ => None,
        };
        operation.parameters.into_iter().filter_map(|parameter| name(parameter.into_item()?)).collect()
    }
}

/// Builds the description from each route's method, path and docs.
pub fn describe(routes: &[(Method, &str, RouteDocs)]) -> OpenApi {
    // Requests and responses need different schema settings, but aide holds only one schema generator at a time. So we
    // describe every route's request first, then switch generators and describe every response.
    use_request_schemas();
    let operations: Vec<Operation> = routes.iter().map(|(method, path, docs)| request(method, path, docs)).collect();
    use_response_schemas();
    generate::strip_query_null_types(false);
    let mut router = ApiRouter::<()>::new();
    for ((method, path, docs), mut operation) in routes.iter().zip(operations) {
        let _ = (docs.add_response)(TransformOperation::new(&mut operation));
        let methods = ["get", "post", "put", "patch", "delete"];
        let method = methods.into_iter().find(|name| method.as_str().eq_ignore_ascii_case(name));
        router = router.api_route_docs(path, ApiMethodDocs::new(method.expect("a common method"), operation));
    }
    let mut description = OpenApi::default();
    let _has_no_handlers = router.finish_api_with(&mut description, add_shared_parts);
    description
}

/// Builds a route's OpenAPI operation, with everything except its responses.
fn request(method: &Method, path: &str, docs: &RouteDocs) -> Operation {
    let mut operation = Operation::default();
    // Handlers take path parameters by position, so the parameters' names have to be read from the route's path.
    for name in path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        let schema = json_schema!({ "properties": json!({ name: { "type": "string" } }), "required": [name] });
        generate::in_context(|context| {
            let parameters = parameters_from_schema(context, schema, ParamLocation::Path);
            add_parameters(context, &mut operation, parameters);
        });
    }
    let words = path["/api".len()..].split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let id = words.fold(method.as_str().to_lowercase(), |id, word| format!("{id}_{word}"));
    let _ = TransformOperation::new(&mut operation).id(&id).summary(docs.summary).with(docs.add_request);
    operation
}

fn add_shared_parts(api: TransformOpenApi) -> TransformOpenApi {
    let bearer =
        SecurityScheme::Http { scheme: "bearer".into(), bearer_format: None, description: None, extensions: [].into() };
    api.title("Throughline")
        .version(env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .default_response_with::<Json<ErrorResponse>, _>(|error| error.description("What was wrong, and what to do"))
        .security_scheme("token", bearer)
        // The empty requirement makes the token optional, because a server may have no sign-in.
        .security_requirement_multi([])
        .security_requirement("token")
}

/// Describes types as they are deserialised, where a field with a default is optional. These schemas are inlined, so
/// that their names cannot clash with those of the responses.
fn use_request_schemas() {
    use_schemas(SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true));
}

/// Describes types as they are serialised. These schemas are shared under `components`.
fn use_response_schemas() {
    use_schemas(SchemaSettings::draft2020_12().for_serialize());
}

fn use_schemas(mut settings: SchemaSettings) {
    (settings.definitions_path, settings.meta_schema) = ("/components/schemas".into(), None);
    generate::in_context(|context| context.schema = settings.into_generator());
}
