//! One command, sent to every integration that a target names.

use cameleer_control_proto::{self as proto, Error};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client::Integration;
use crate::exit::{Exit, Result};
use crate::output::{self, Output};
use crate::target::{Target, ask_all};

/// What several integrations answered, as one document.
#[derive(Serialize)]
pub(super) struct Gathered<T> {
    #[serde(flatten)]
    pub(super) all: T,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) errors: Vec<Failure>,
    #[serde(skip)]
    pub(super) is_several: bool,
}

#[derive(Serialize)]
pub(super) struct Failure {
    integration: String,
    pub(super) error: Error,
}

impl<T: DeserializeOwned + Serialize + Default> Gathered<T> {
    /// Asks every integration that matches. One that fails does not hide the others.
    pub(super) async fn ask(
        target: &Target,
        command: &proto::Command,
        merge: impl Fn(&mut T, T),
    ) -> Result<Self> {
        Self::of(&target.all().await?, command, merge).await
    }

    pub(super) async fn of(
        integrations: &[Integration],
        command: &proto::Command,
        merge: impl Fn(&mut T, T),
    ) -> Result<Self> {
        Self::merged(integrations, ask_all(integrations, command).await, merge)
    }

    pub(super) fn merged(
        integrations: &[Integration],
        answers: Vec<Result<T>>,
        merge: impl Fn(&mut T, T),
    ) -> Result<Self> {
        let mut gathered = Self { all: T::default(), errors: Vec::new(), is_several: integrations.len() > 1 };
        for (integration, answer) in integrations.iter().zip(answers) {
            match answer {
                Ok(answer) => merge(&mut gathered.all, answer),
                Err(error) if gathered.is_several => {
                    gathered.errors.push(Failure { integration: integration.name().into(), error })
                }
                Err(error) => return Err(error),
            }
        }
        Ok(gathered)
    }

    pub(super) fn report(&self, output: Output, for_people: impl FnOnce(&T) -> String) -> Result {
        output.report(self, |it| for_people(&it.all))?;
        self.errors.iter().filter(|_| !output.json).for_each(|failure| output::complain(&failure.error));
        Ok(self.errors.iter().map(|failure| Exit::from(&failure.error)).max().unwrap_or(Exit::Done))
    }
}
