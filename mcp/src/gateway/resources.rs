//! Which server a resource's URI leads to.
//!
//! A URI stays as its server wrote it, unless another server or a route claims it too. Then each is published as
//! `cameleer://SERVER/URI`, so no server can answer for another's resource.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use super::client::Failure;
use super::link::{Link, Visitor};
use super::offer::list;
use super::upstream::Upstream;
use crate::lock;

const QUALIFIED: &str = "cameleer://";
/// How many links in results are remembered for each session, and how long each may be.
const MOST_LINKED: usize = 512;
const LONGEST_LINKED: usize = 2048;
/// A server that takes longer to list its resources holds up the others no further.
const PATIENCE: Duration = Duration::from_secs(30);

/// The resources and templates that one server lists, or that the routes have.
#[derive(Default)]
pub(crate) struct Claims {
    pub(crate) resources: Vec<Value>,
    pub(crate) templates: Vec<Value>,
    uris: HashSet<String>,
}

/// The resources that one caller has, of all servers.
pub(crate) struct Resources {
    own: Claims,
    shelves: Vec<Shelf>,
}

struct Shelf {
    upstream: Arc<Upstream>,
    link: Option<Arc<Link>>,
    claims: Arc<Claims>,
}

impl Claims {
    pub(crate) fn new(mut resources: Vec<Value>, mut templates: Vec<Value>) -> Self {
        // A strict client would refuse our whole list for one of these.
        resources.retain(|it| it["uri"].is_string() && it["name"].is_string());
        templates.retain(|it| it["uriTemplate"].is_string() && it["name"].is_string());
        let uris =
            resources.iter().filter_map(|resource| Some(resource["uri"].as_str()?.to_owned())).collect();
        Self { resources, templates, uris }
    }

    /// A template claims whatever starts as it does. `uri` may be a template too, and then it is enough that they overlap.
    fn covers(&self, uri: &str) -> bool {
        let start = |template: &str| template.split('{').next().unwrap_or_default().to_owned();
        let overlaps =
            |own: String| uri.starts_with(&own) || (uri.contains('{') && own.starts_with(&start(uri)));
        self.uris.contains(uri)
            || self.templates.iter().filter_map(|it| it["uriTemplate"].as_str()).map(start).any(overlaps)
    }
}

impl Shelf {
    fn covers(&self, uri: &str) -> bool {
        self.claims.covers(uri)
            || self.link.iter().any(|link| lock(&link.linked).iter().any(|linked| linked == uri))
    }
}

impl Resources {
    /// With `is_listing`, each server is asked anew. Otherwise only where that can decide something, and only once.
    pub(super) async fn gather(
        own: Claims,
        upstreams: Vec<Arc<Upstream>>,
        visitor: &Visitor<'_>,
        is_listing: bool,
    ) -> Self {
        let has_rivals = upstreams.len() > 1 || !own.resources.is_empty() || !own.templates.is_empty();
        let shelf = async |upstream: Arc<Upstream>| {
            let link = upstream.link_for(visitor).ok();
            let mut claims = None;
            if let Some(link) = link.as_ref().filter(|_| is_listing || has_rivals) {
                link.settled(upstream.server.start_timeout).await;
                claims = tokio::time::timeout(PATIENCE, claims_of(link, is_listing)).await.ok().flatten();
            }
            Shelf { upstream, link, claims: claims.unwrap_or_default() }
        };
        Self { own, shelves: join_all(upstreams.into_iter().map(shelf)).await }
    }

    pub(crate) fn of_routes(own: Claims) -> Self {
        Self { own, shelves: Vec::new() }
    }

    /// Each server with what it lists.
    pub(crate) fn imported(&self) -> impl Iterator<Item = (&str, &Claims)> {
        self.shelves.iter().map(|shelf| (shelf.upstream.name(), &*shelf.claims))
    }

    /// The server that `uri` leads to and its URI there, or why it leads to none.
    pub(crate) fn locate<'a>(&self, uri: &'a str) -> Result<(&str, &'a str), String> {
        if let Some((server, inner)) = uri.strip_prefix(QUALIFIED).and_then(|rest| rest.split_once('/'))
            && let Some(shelf) = self.shelves.iter().find(|shelf| shelf.upstream.name() == server)
        {
            return Ok((shelf.upstream.name(), inner));
        }
        let claiming: Vec<_> = self.shelves.iter().filter(|shelf| shelf.covers(uri)).collect();
        match (&claiming[..], &self.shelves[..]) {
            (&[only], _) | (&[], [only]) => Ok((only.upstream.name(), uri)),
            ([], _) => Err("Resource not found".into()),
            (several, _) => {
                let choices: Vec<_> =
                    several.iter().map(|shelf| qualified(shelf.upstream.name(), uri)).collect();
                Err(format!("Several servers have this resource. Use one of {}", choices.join(", ")))
            }
        }
    }

    /// Makes `uri`, which `server` has written, one that leads back to it.
    pub(crate) fn publish(&self, server: &str, uri: &mut Value) {
        let Some((shelf, text)) =
            self.shelves.iter().find(|shelf| shelf.upstream.name() == server).zip(uri.as_str())
        else {
            return;
        };
        let is_contested = text.starts_with(QUALIFIED)
            || self.own.covers(text)
            || self.shelves.iter().any(|other| !std::ptr::eq(other, shelf) && other.covers(text));
        let is_found = self.shelves.len() == 1 || shelf.covers(text);
        match shelf.link.as_ref().filter(|_| text.len() <= LONGEST_LINKED) {
            _ if is_found && !is_contested => {}
            Some(link) if !is_contested => {
                let mut linked = lock(&link.linked);
                linked.truncate(MOST_LINKED - 1);
                linked.push_front(text.to_owned());
            }
            _ => *uri = qualified(server, text).into(),
        }
    }
}

fn qualified(server: &str, uri: &str) -> String {
    format!("{QUALIFIED}{server}/{uri}")
}

/// Nothing, if the server has never been able to say.
async fn claims_of(link: &Link, must_be_fresh: bool) -> Option<Arc<Claims>> {
    let known = lock(&link.claims).clone();
    if let Some((claims, true)) = known.clone().filter(|_| !must_be_fresh) {
        return Some(claims);
    }
    match ask_for_claims(link).await {
        Ok(claims) => Some(Arc::clone(&lock(&link.claims).insert((claims.into(), true)).0)),
        // What it claimed still counts, or another server would get its URIs while it is down.
        Err(_) => known.map(|(claims, _)| claims),
    }
}

async fn ask_for_claims(link: &Link) -> Result<Claims, Failure> {
    let connection = link.current().ok_or(Failure::SessionLost)?;
    let or_none = |listed| if let Err(Failure::Rpc(_)) = listed { Ok(Vec::new()) } else { listed };
    let (resources, templates) = tokio::join!(
        list(&connection.client, &link.profile, "resources/list", "resources"),
        list(&connection.client, &link.profile, "resources/templates/list", "resourceTemplates"),
    );
    let listed = or_none(resources).and_then(|resources| Ok(Claims::new(resources, or_none(templates)?)));
    listed.inspect_err(|_| link.nudge.notify_one())
}
