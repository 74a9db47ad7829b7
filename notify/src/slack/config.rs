//! The `camel.ai.notify.slack.*` properties.

use std::collections::HashMap;

use cameleer_runtime_agent::{Fault, Options, Origin, Setting};
use reqwest::Url;

use crate::http;

const BOT_TOKEN: &str = "camel.ai.notify.slack.bot-token";
const APP_TOKEN: &str = "camel.ai.notify.slack.app-token";
const CHANNEL: &str = "camel.ai.notify.slack.channel";

pub(crate) struct SlackConfig {
    pub(super) bot_token: String,
    pub(super) app_token: String,
    pub(super) channel: String,
    /// Each one's name, by their member id.
    pub(super) operators: HashMap<String, String>,
    pub(super) api: Url,
}

impl SlackConfig {
    pub(crate) fn read(options: &mut Options) -> Option<Self> {
        let [bot_token, app_token, channel] =
            [BOT_TOKEN, APP_TOKEN, CHANNEL].map(|name| options.filled(name));
        let operators = options.read("camel.ai.notify.slack.operators", operators);
        let api = http::address("camel.ai.notify.slack.api-url", options);
        if [&bot_token, &app_token, &channel].iter().all(|it| it.is_none())
            && operators.is_none()
            && api.is_none()
        {
            return None;
        }
        let mut required = |name: &str, setting: Option<Setting>, start: &str| {
            let checked = match setting {
                None => Err(Origin::Code.fault(format!("Slack needs {name} too"))),
                // A token is not quoted.
                Some(it) if !it.value.trim().starts_with(start) => {
                    Err(it.fault(format!("expected a token that starts with {start}")))
                }
                Some(it) => Ok(it.value.trim().to_owned()),
            };
            options.faults().keep(checked)
        };
        let bot_token = required(BOT_TOKEN, bot_token, "xoxb-");
        let app_token = required(APP_TOKEN, app_token, "xapp-");
        let channel = required(CHANNEL, channel, "");
        Some(Self {
            bot_token: bot_token?,
            app_token: app_token?,
            channel: channel?,
            operators: operators.unwrap_or_default(),
            api: api.unwrap_or_else(|| Url::parse("https://slack.com/api").expect("it is an address")),
        })
    }
}

/// Each is `ID` or `NAME=ID`. A display name would not do, since anyone can take it.
fn operators(setting: &Setting) -> Result<HashMap<String, String>, Fault> {
    let operator = |item: &String| {
        let (name, id) = item.split_once('=').unwrap_or((item, item));
        let [name, id] = [name, id].map(|it| it.trim().trim_start_matches("slack:"));
        let is_id = id.len() > 2
            && id.starts_with(['U', 'W'])
            && id.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
        if !is_id || name.is_empty() {
            let fault = setting.fault(format!("`{item}` is not a member id such as U024BE7LH, or NAME=ID"));
            return Err(fault.hint("a profile in Slack has \"Copy member ID\" in its menu"));
        }
        Ok((id.to_owned(), name.to_owned()))
    };
    setting.items().iter().map(operator).collect()
}
