//! `/notifications`: Notify, Subscribe and Unsubscribe of WS-BaseNotification.

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tripletide::hub::{Hub, QuerySettings};
use tripletide::{Error, Format, Input};
use tripletide_datasets::xml::{Element, NOTIFICATION};

use super::{Answer, linked};
use crate::access::{Caller, new_token};
use crate::notifications::{Refusal, SUBSCRIPTION, Soap, element, reference, subscription};
use crate::problem::Problem;
use crate::request::{Parameters, Payload, Reading};
use crate::webhooks::Webhooks;

/// A request that is well-formed XML, and so is answered in XML.
struct Request {
    document: Element,
    content: Element,
    soap: Soap,
}

impl Request {
    async fn read(caller: &Caller, reading: &Reading, body: Body) -> Result<(Self, Payload), Problem> {
        let (mut payload, reading) = (caller.app.admission.read(body).await?, reading.clone());
        let read = move |hub: &Hub| {
            let bytes = payload.bytes.clone();
            let document = Element::read(payload.input(&reading, hub)?)?;
            payload.bytes = bytes;
            let (soap, content) = (Soap::named(&document.name.namespace), document.body());
            Ok((Self { content: content.unwrap_or_else(|| document.clone()), document, soap }, payload))
        };
        caller.call(read).await
    }

    fn is(&self, operation: &str) -> bool {
        self.content.name.is(NOTIFICATION, operation)
    }

    fn answer(&self, action: &str, content: Element) -> Response {
        ([(CONTENT_TYPE, self.soap.media_type())], self.soap.response(&self.document, action, content))
            .into_response()
    }

    /// SOAP has a fault be 500, or in version 1.2 also 400. A request that is to be sent again keeps its status.
    fn refuse(&self, name: &'static str, problem: Problem) -> Response {
        let is_ours = problem.status.is_server_error();
        let status = match problem.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => problem.status,
            _ if is_ours || self.soap.is_first_version() => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        let fault = self.soap.fault(&Refusal(name, problem.detail.clone()), is_ours);
        let mut response = (status, [(CONTENT_TYPE, self.soap.media_type())], fault).into_response();
        response.extensions_mut().insert(problem);
        response
    }

    fn refuse_operation(&self, offered: &str) -> Response {
        self.refuse(
            "",
            Problem::bad_request(format!(
                "this address takes {offered}, and not {}",
                self.content.name.local
            )),
        )
    }
}

pub(super) async fn broker(
    caller: Caller,
    Path(stream): Path<String>,
    mut parameters: Parameters,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let reading = Reading::new(&headers)?.with_records(parameters.records()?);
    parameters.finish()?;
    let (request, mut payload) = Request::read(&caller, &reading, body).await?;
    if request.is("Notify") {
        let as_xml = |input: Input| input.with_format(Format::Xml);
        let published =
            caller.call(move |hub| hub.publish(&stream, as_xml(payload.input(&reading, hub)?), None)).await;
        return Ok(published
            .map_or_else(|problem| request.refuse("", problem), |_| StatusCode::ACCEPTED.into_response()));
    } else if !request.is("Subscribe") {
        return Ok(request.refuse_operation("Notify and Subscribe"));
    }

    let (id, _) = new_token()?;
    let address = format!("{}/{id}", linked::address(&caller, &headers, "notifications", &stream)?);
    let (definition, webhook) = match subscription(&request.content, request.soap, &stream, &address) {
        Ok(subscription) => subscription,
        Err(Refusal(name, cause)) => return Ok(request.refuse(name, Problem::bad_request(cause))),
    };
    let (allowed, app) = (caller.app.policy.borrow().check_outgoing(&webhook), caller.app.clone());
    let register = move |hub: &Hub| {
        let (name, settings) = (
            format!("{SUBSCRIPTION}{id}"),
            QuerySettings { webhook: Some(webhook), ..QuerySettings::default() },
        );
        hub.register(&name, definition, Some(settings))?;
        hub.describe(&name).map(|query| Webhooks::follow(&app, &query))
    };
    Ok(
        match async {
            allowed?;
            caller.call(register).await
        }
        .await
        {
            Ok(()) => request.answer(
                "NotificationProducer/SubscribeResponse",
                element("SubscribeResponse").with([reference("SubscriptionReference", &address)]),
            ),
            Err(problem) => request.refuse("SubscribeCreationFailedFault", problem),
        },
    )
}

pub(super) async fn manager(
    caller: Caller,
    Path((_, id)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let (request, _) = Request::read(&caller, &Reading::new(&headers)?, body).await?;
    if !request.is("Unsubscribe") {
        return Ok(request.refuse_operation("Unsubscribe"));
    }
    let (name, app) = (format!("{SUBSCRIPTION}{id}"), caller.app.clone());
    let unregister =
        move |hub: &Hub| -> Result<_, Error> { hub.unregister(&name).map(|()| app.webhooks.forget(&name)) };
    Ok(match caller.call(unregister).await {
        Ok(()) => request.answer("SubscriptionManager/UnsubscribeResponse", element("UnsubscribeResponse")),
        Err(problem) if problem.status == StatusCode::NOT_FOUND => {
            request.refuse("ResourceUnknownFault", problem)
        }
        Err(problem) => request.refuse("UnableToDestroySubscriptionFault", problem),
    })
}
