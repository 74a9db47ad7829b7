//! Finds the integrations that a command is for.

use cameleer_control_proto::home::Home;
use cameleer_control_proto::reply::Hello;
use cameleer_control_proto::{Command, Error, ErrorCode};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use wildmatch::WildMatch;

use crate::client::Integration;
use crate::exit::{self, Result};
use crate::output;

const START_ONE: &str =
    "start one with `cameleer run FILE`; one that runs as another user shows only with camel.control.group";

#[derive(clap::Args, Default)]
pub(crate) struct Target {
    /// The integration: a name, a pid, or a pattern such as 'ord*'. Not needed if only one runs
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new(), add = crate::complete::integrations())]
    pub(crate) target: Option<String>,
    /// Go through the dev console at this address, with the token in CAMELEER_TOKEN
    #[arg(long, display_order = 99)]
    pub(crate) url: Option<reqwest::Url>,
}

impl Target {
    pub(crate) fn is_given(&self) -> bool {
        self.target.is_some() || self.url.is_some()
    }

    /// Every integration that matches; without a TARGET, every one that runs.
    pub(crate) async fn all(&self) -> Result<Vec<Integration>> {
        if let Some(url) = &self.url {
            let there = Integration::at(url).await?;
            if let Some(target) = self.target.as_ref().filter(|_| self.matching(&there.processes).is_empty())
            {
                let message =
                    format!("the integration at that address is `{}`, and not `{target}`", there.name());
                return Err(Error::new(ErrorCode::NoIntegration, message));
            }
            return Ok(vec![there]);
        }
        self.all_in(&home()?)
    }

    /// The one integration that matches among those of `home`.
    pub(crate) fn one_in(&self, home: &Home) -> Result<Integration> {
        only(self.all_in(home)?)
    }

    fn all_in(&self, home: &Home) -> Result<Vec<Integration>> {
        let running = instances_in(home)?;
        let mut groups: Vec<Vec<Hello>> = Vec::new();
        for process in self.matching(&running) {
            match groups
                .iter_mut()
                .find(|group| (&group[0].name, &group[0].store) == (&process.name, &process.store))
            {
                Some(group) => group.push(process.clone()),
                None => groups.push(vec![process.clone()]),
            }
        }
        if groups.is_empty() {
            return Err(self.none(home, &running));
        }
        Ok(groups.into_iter().map(|processes| Integration::local(home, processes)).collect())
    }

    /// The integrations that a change may be made to: several only if a TARGET asks for them.
    pub(crate) async fn chosen(&self) -> Result<Vec<Integration>> {
        let all = self.all().await?;
        if self.target.is_none() && all.len() > 1 { Err(several(&all)) } else { Ok(all) }
    }

    pub(crate) async fn one(&self) -> Result<Integration> {
        only(self.all().await?)
    }

    /// Like [`chosen`](Self::chosen), but if none that TARGET names is running, their stores.
    pub(crate) async fn chosen_or_stopped(&self) -> Result<Vec<Integration>> {
        let running = self.chosen().await;
        let home = home()?;
        let (Some(target), None) = (&self.target, &self.url) else { return running };
        let mut stopped = stopped_names(&home, running.as_deref().unwrap_or_default());
        let pattern = WildMatch::new(target);
        stopped.retain(|name| pattern.matches(name));
        match running {
            Err(error) if error.code == ErrorCode::NoIntegration => {
                // A name that has no state here may have some on the server in CAMEL_AI_STORE.
                let is_guess = stopped.is_empty();
                let names_to_try = if is_guess { std::slice::from_ref(target) } else { &stopped };
                let stores: Vec<_> =
                    join_all(names_to_try.iter().map(|name| Integration::stopped(&home, name)))
                        .await
                        .into_iter()
                        .flatten()
                        .collect();
                match stores.first() {
                    Some(first) if !is_guess || first.greet().await.is_ok() => {
                        output::note(&format!("not running, so this goes to the store: {}", names(&stores)));
                        Ok(stores)
                    }
                    _ => Err(error),
                }
            }
            Ok(running) if !stopped.is_empty() => {
                output::note(&format!(
                    "left out, because they are stopped and were not named: {}",
                    stopped.join(", ")
                ));
                Ok(running)
            }
            running => running,
        }
    }

    /// Like [`all`](Self::all), but if none that TARGET names is running, their stores.
    pub(crate) async fn all_or_stopped(&self) -> Result<Vec<Integration>> {
        if self.is_given() { self.chosen_or_stopped().await } else { self.all().await }
    }

    /// The one integration, or its store if it is stopped or frozen.
    pub(crate) async fn one_or_store(&self) -> Result<Integration> {
        let integration = only(self.chosen_or_stopped().await?)?;
        match integration.greet().await {
            Err(silence) if silence.code == ErrorCode::NoAnswer => {
                let store = integration.store().await.map_err(|_| silence.clone())?;
                output::note(&format!("{silence}, so this goes to its store"));
                Ok(store)
            }
            greeted => greeted.map(|()| integration),
        }
    }

    /// Every integration that a pattern matches, running or stopped. Any other TARGET names one.
    pub(crate) async fn each_with_records(&self) -> Result<Vec<Integration>> {
        let home = home()?;
        let mut all = if self.url.is_none() { self.all_in(&home).unwrap_or_default() } else { Vec::new() };
        let stopped = stopped_names(&home, &all);
        match &self.target {
            Some(pattern) if pattern.contains('*') && self.url.is_none() => {
                for name in stopped.iter().filter(|name| WildMatch::new(pattern).matches(name)) {
                    all.extend(Integration::stopped(&home, name).await);
                }
                if all.len() > 1 {
                    return Ok(all);
                }
            }
            None if all.len() == 1 && !stopped.is_empty() => {
                output::note(&format!("this is `{}` alone; '*' adds {}", all[0].name(), stopped.join(", ")));
            }
            _ => {}
        }
        Ok(vec![self.one_or_store().await?])
    }

    /// Waits until an integration that was `lost` answers again.
    pub(crate) async fn come_back(&self, lost: Integration, why: &Error) -> Integration {
        output::warn(&format!("{why}; waiting for it"));
        let again = Self { target: self.url.is_none().then(|| lost.name().into()), url: self.url.clone() };
        loop {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            if let Ok(back) = again.one().await
                && back.greet().await.is_ok()
            {
                return back;
            }
        }
    }

    /// The integration that holds the call with this handle.
    pub(crate) async fn holding(&self, handle: &str) -> Result<Integration> {
        let mut all = self.all().await?;
        if all.len() == 1 {
            return Ok(all.remove(0));
        }
        let answers = ask_all::<serde_json::Value>(&all, &Command::Show(handle.to_owned())).await;
        let is_missing =
            |error: &Error| matches!(error.code, ErrorCode::UnknownHandle | ErrorCode::UnknownTool);
        let is_unreached = |error: &Error| exit::Exit::from(error) == exit::Exit::Unreached;
        if answers.iter().any(|answer| answer.as_ref().is_ok_and(|shown| shown.get("approval").is_none())) {
            return Err(several(&all));
        }
        let holds = |index: &usize| {
            answers[*index].as_ref().err().is_none_or(|error| !is_missing(error) && !is_unreached(error))
        };
        match (0..all.len()).filter(holds).collect::<Vec<_>>()[..] {
            [index] => Ok(all.remove(index)),
            [] => {
                let errors = || answers.iter().filter_map(|answer| answer.as_ref().err());
                let suggests =
                    |error: &&Error| error.hint.as_ref().is_some_and(|hint| hint.starts_with("did you mean"));
                let nowhere = Error::new(
                    ErrorCode::UnknownHandle,
                    format!("no call has the handle `{handle}` in {}", names(&all)),
                );
                Err(errors()
                    .find(|error| is_unreached(error))
                    .or(errors().find(suggests))
                    .cloned()
                    .unwrap_or(nowhere))
            }
            _ => Err(Error::new(
                ErrorCode::AmbiguousHandle,
                format!("handles in several integrations start with `{handle}`"),
            )
            .hint("type more of it")),
        }
    }

    fn matching<'a>(&self, running: &'a [Hello]) -> Vec<&'a Hello> {
        let Some(target) = &self.target else { return running.iter().collect() };
        let named: Vec<_> = running.iter().filter(|it| WildMatch::new(target).matches(&it.name)).collect();
        if named.is_empty() {
            running.iter().filter(|it| it.pid.to_string() == *target).collect()
        } else {
            named
        }
    }

    fn none(&self, home: &Home, running: &[Hello]) -> Error {
        let mut names: Vec<_> = running.iter().map(|it| it.name.as_str()).collect();
        names.dedup();
        let stopped = home.known_names();
        match (&self.target, &names[..]) {
            (Some(target), [_, ..]) => {
                Error::new(ErrorCode::NoIntegration, format!("no running integration matches `{target}`"))
                    .hint(format!("these run: {}", names.join(", ")))
                    .suggest(target, names.iter().copied())
            }
            _ => {
                let hint = if stopped.is_empty() {
                    START_ONE.into()
                } else {
                    let names = stopped.join(", ");
                    format!(
                        "start it, or the client that it guards; these are stopped, and `tool disable` and `audit` take their names: {names}"
                    )
                };
                Error::new(
                    ErrorCode::NoIntegration,
                    format!("no integration is running ({})", looked_in(home)),
                )
                .hint(hint)
            }
        }
    }
}

/// The integrations that have state in `home`, and are not among those `running`.
pub(crate) fn stopped_names(home: &Home, running: &[Integration]) -> Vec<String> {
    let mut names = home.known_names();
    names.retain(|name| running.iter().all(|it| it.name() != name));
    names
}

pub(crate) fn looked_in(home: &Home) -> String {
    format!("looked in {} and {}", home.run_dir().display(), home.shared_dir.display())
}

fn only(mut all: Vec<Integration>) -> Result<Integration> {
    if all.len() > 1 { Err(several(&all)) } else { Ok(all.remove(0)) }
}

pub(crate) fn home() -> Result<Home> {
    Home::from_env().map_err(|error| exit::failed("cannot find CAMELEER_HOME", error))
}

/// The processes that are alive.
pub(crate) fn instances() -> Result<(Home, Vec<Hello>)> {
    let home = home()?;
    instances_in(&home).map(|running| (home, running))
}

fn instances_in(home: &Home) -> Result<Vec<Hello>> {
    match home.instances() {
        Ok(running) => Ok(running),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            let message = format!("no permission to look into {}", home.run_dir().display());
            Err(Error::new(ErrorCode::NoPermission, message)
                .hint("run this as the user that the integration runs as, or as root"))
        }
        Err(error) => Err(exit::failed(format!("cannot read {}", home.run_dir().display()), error)),
    }
}

/// Sends `command` to all at once, so that a frozen one delays no other.
pub(crate) async fn ask_all<T: DeserializeOwned>(all: &[Integration], command: &Command) -> Vec<Result<T>> {
    join_all(all.iter().map(|integration| integration.send(command))).await
}

fn several(all: &[Integration]) -> Error {
    if all[0].home().is_none() {
        return Error::new(ErrorCode::SeveralIntegrations, "several stores match")
            .hint("choose one by its name, and with CAMEL_AI_STORE");
    }
    Error::new(ErrorCode::SeveralIntegrations, format!("several integrations are running: {}", names(all)))
        .hint("add the name or pid of the one you mean")
}

fn names(all: &[Integration]) -> String {
    all.iter().map(Integration::describe).collect::<Vec<_>>().join(", ")
}
