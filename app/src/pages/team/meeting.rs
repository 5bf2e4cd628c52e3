//! Keeps an open review live: it fetches new comments and pins, reports the presenter's slide, and follows that slide.

use crate::{
    client::{ApiError, ApiRequest, from_json},
    components::html,
    dom::timer,
    route::{Route, SlideQuery},
    state::AppState,
};
use domain::api::review::{LiveReview, Presenter, Presenting};
use leptos::{prelude::*, task::spawn_local, web_sys::js_sys::Math};
use leptos_router::NavigateOptions;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How often the presenter's page looks for a change of slide.
const TICK: Duration = Duration::from_millis(200);

/// Every page asks the server for news after this many ticks.
const TICKS_PER_POLL: usize = 4;

/// The presenter reports after this many ticks even if nothing has changed, or the server would think them gone.
const TICKS_PER_REPORT: usize = 24;

/// The live state of the review that is open. `crate::shell` provides it as Leptos context.
#[derive(Clone, Copy)]
pub struct Meeting {
    state: AppState,
    route: Memo<Option<Route>>,
    /// The id and the version of the review that is on the screen. `None` stops the polling.
    shown: StoredValue<Option<(String, String)>>,
    presenter: RwSignal<Option<Presenter>>,
    /// Set while this tab presents.
    lead: RwSignal<Option<Lead>>,
}

/// The key under which a tab remembers that it is presenting, so that a reload does not end the presentation.
const LEAD_KEY: &str = "throughline-presenting";

#[derive(Clone, Serialize, Deserialize)]
struct Lead {
    review: String,
    token: String,
    /// The address that was last reported. `None` until the first report, which takes over from anyone else.
    reported: Option<String>,
}

impl Meeting {
    pub fn provide(state: AppState, route: Memo<Option<Route>>) {
        let (presenter, lead) = (RwSignal::new(None), RwSignal::new(None));
        let meeting = Self { state, route, shown: StoredValue::new(None), presenter, lead };
        provide_context(meeting);
        Effect::new(move |earlier: Option<()>| {
            let Ok(Some(storage)) = window().session_storage() else { return };
            if earlier.is_none() {
                lead.set(storage.get_item(LEAD_KEY).ok().flatten().and_then(|json| from_json(&json).ok().flatten()));
            }
            let _stored = serde_json::to_string(&*lead.read()).map(|json| storage.set_item(LEAD_KEY, &json));
        });
        Effect::new(move || {
            spawn_local(async move {
                for tick in (0..).take_while(|_| !state.is_offline) {
                    meeting.tick(tick).await;
                    timer::sleep(TICK).await;
                }
            });
        });
    }

    /// Records which review the page shows, and returns the meeting.
    pub fn showing(review: &str, live: &LiveReview) -> Self {
        let meeting: Self = expect_context();
        meeting.shown.set_value(Some((review.into(), live.version.clone())));
        meeting
    }

    /// Makes this tab the presenter, if the user may present, and opens the slide at `href`.
    pub fn present(self, review: &str, href: &str) {
        self.state.go(href);
        let (review, token) = (review.into(), Math::random().to_string());
        self.lead.set(self.state.may_edit().then_some(Lead { review, token, reported: None }));
    }

    async fn tick(self, tick: usize) {
        let route = self.route.get_untracked();
        let open = if let Some(Route::Review(id, slide, _)) = &route { Some((id, slide)) } else { None };
        if let Some(Lead { review, token, reported }) = self.lead.get_untracked() {
            let is_on_slide = open.is_some_and(|(id, slide)| *id == review && slide.slide > 0 && !slide.follow);
            let address = route.as_ref().filter(|_| is_on_slide).map(Route::href);
            if address.is_some() && (address != reported || tick.is_multiple_of(TICKS_PER_REPORT))
                || address.is_none() && reported.is_some()
            {
                return self.report(&review, Presenting { token, address, takes_over: reported.is_none() }).await;
            }
        }
        let is_open = |(review, _): &(String, String)| open.is_some_and(|(id, _)| id == review);
        match self.shown.get_value().filter(is_open) {
            Some((review, _)) if tick.is_multiple_of(TICKS_PER_POLL) => {
                self.receive(self.state.client.get_value().view(&format!("/reviews/{review}/live")).await);
            }
            None if open.is_none() && self.presenter.read_untracked().is_some() => self.presenter.set(None),
            _ => {}
        }
    }

    async fn report(self, review: &str, request: Presenting) {
        let call = ApiRequest::with("PUT", format!("/api/views/reviews/{review}/presenter"), &request);
        let live = self.state.client.get_value().call::<LiveReview>(call).await;
        // Presenting ends when the presenter leaves the slides, is replaced, or is refused. An outage does not end it.
        let is_leading = request.address.is_some()
            && live.as_ref().map_or_else(ApiError::is_transient, |live| {
                live.presenter.as_ref().is_some_and(|presenter| presenter.token == request.token)
            });
        self.lead.update(|lead| match lead {
            Some(current) if current.token != request.token => {}
            Some(current) if is_leading => current.reported = request.address,
            _ => *lead = None,
        });
        self.receive(live);
    }

    fn receive(self, live: Result<LiveReview, ApiError>) {
        let Some((_, version)) = self.shown.get_value() else { return };
        // Reloading the page shows the change, or the error. Drawing the review starts the polling again.
        if !live.as_ref().is_ok_and(|live| live.version == version) {
            self.shown.set_value(None);
            self.state.refresh.notify();
        }
        let Ok(LiveReview { presenter, .. }) = live else { return };
        presenter.iter().for_each(|presenter| self.follow(presenter));
        if *self.presenter.read_untracked() != presenter {
            self.presenter.set(presenter);
        }
    }

    /// Goes to the presenter's slide and step, if this page follows them. Somebody who is typing a comment is left to
    /// finish it.
    fn follow(self, presenter: &Presenter) {
        let Some(Route::Review(_, own @ SlideQuery { follow: true, .. }, _)) = self.route.get_untracked() else {
            return;
        };
        let (theirs, typed) = (following(presenter), document().query_selector("textarea:focus:valid, dialog[open]"));
        if let Some(route @ Route::Review(_, slide, _)) = &theirs
            && theirs != self.route.get_untracked()
            && !typed.is_ok_and(|typed| typed.is_some())
        {
            let options = NavigateOptions { replace: true, scroll: slide.pin != own.pin, ..NavigateOptions::default() };
            self.state.go_with(&route.href(), options);
            // The step that the presenter opened may be far down a long trace.
            let reveal = || {
                document()
                    .query_selector(".step[aria-expanded=true]")
                    .iter()
                    .flatten()
                    .for_each(|step| step.scroll_into_view())
            };
            set_timeout(reveal, 2 * TICK);
        }
    }

    /// Says who is presenting, with a link that follows them or stops following.
    pub fn status(self) -> AnyView {
        let status = move || {
            let Some(Route::Review(id, slide, focus)) = self.route.get() else { return None };
            if self.lead.read().is_some() {
                return Some(html::span("tag live", "You are presenting").into_any());
            }
            let presenter = self.presenter.get()?;
            Some(match slide.follow {
                true => {
                    let alone = Route::Review(id, SlideQuery { follow: false, ..slide }, focus).href();
                    (
                        html::span("tag live", format!("Following {}", presenter.name)),
                        html::link_button("Stop following", alone),
                    )
                        .into_any()
                }
                false => {
                    html::anchor("button primary", format!("Follow {}", presenter.name), following(&presenter)?.href())
                }
            })
        };
        view! { <div class="actions" aria-live="polite">{status}</div> }.into_any()
    }

    pub fn is_leading(self) -> bool {
        self.lead.read().is_some()
    }
}

/// The presenter's page, as a follower sees it.
fn following(presenter: &Presenter) -> Option<Route> {
    let Route::Review(id, slide, focus) = Route::of(&presenter.address)? else { return None };
    Some(Route::Review(id, SlideQuery { follow: true, ..slide }, focus))
}
