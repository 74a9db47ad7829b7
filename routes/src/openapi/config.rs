//! The settings of each API: `camel.ai.openapi.NAME.*`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cameleer_runtime_agent::{Fault, Faults, Options, Origin, Setting, Tool, squash};
use reqwest::header::{HeaderName, HeaderValue};
use url::Url;
use wildmatch::WildMatch;

use crate::language::simple::SimpleRules;

pub(super) struct ApiConfig {
    pub(super) name: String,
    pub(super) file: PathBuf,
    pub(super) base_url: Option<Url>,
    pub(super) prefix: String,
    pub(super) include: Option<Setting>,
    pub(super) exclude: Option<Setting>,
    tags: Vec<String>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) bearer_token: Option<String>,
    pub(super) basic: Option<(String, String)>,
    pub(super) api_key: Option<Setting>,
    pub(super) client: Option<(String, String)>,
    pub(super) token_url: Option<Url>,
    pub(super) scopes: Vec<String>,
    /// Envelope options, each for the tools named or for all.
    pub(super) options: Vec<(Option<String>, Setting)>,
}

/// Its own options. Any other is one of its tools'.
const OPTIONS: [&str; 13] = [
    "file",
    "baseUrl",
    "toolPrefix",
    "include",
    "exclude",
    "bearerToken",
    "username",
    "password",
    "apiKey",
    "clientId",
    "clientSecret",
    "tokenUrl",
    "scopes",
];

/// An API that is given as a file is named after that, up to its first dot.
pub(super) fn read_all(files: &[PathBuf], options: &mut Options) -> Vec<ApiConfig> {
    let mut named = BTreeMap::<String, (String, Vec<Setting>)>::new();
    for file in files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let name = name.split('.').next().unwrap_or_default().to_owned();
        let setting = Setting {
            origin: Origin::Named("--openapi".into()),
            ..Setting::new("file", file.to_string_lossy())
        };
        if named.insert(squash(&name), (name.clone(), vec![setting.clone()])).is_some() {
            let fault = setting.origin.fault(format!("two descriptions would be called `{name}`"));
            options.faults().push(fault.hint("name one with camel.ai.openapi.NAME.file"));
        }
    }
    for (rest, setting) in options.take_prefixed("camel.ai.openapi.") {
        // In a variable, a name may hold `_` too.
        let parts = rest.match_indices('_').map(|(at, _)| (&rest[..at], &rest[at + 1..]));
        let known = parts.into_iter().rfind(|(name, _)| named.contains_key(&squash(name)));
        let Some((name, key)) = rest.split_once('.').or(known).or(rest.split_once('_')) else {
            options.faults().push(setting.fault("expected camel.ai.openapi.NAME.OPTION"));
            continue;
        };
        let (_, settings) = named.entry(squash(name)).or_insert_with(|| (name.to_lowercase(), Vec::new()));
        settings.push(Setting { key: key.into(), ..setting });
    }
    named
        .into_values()
        .filter_map(|(name, settings)| options.faults().keep(ApiConfig::read(name, settings)))
        .collect()
}

impl ApiConfig {
    fn read(name: String, settings: Vec<Setting>) -> Result<Self, Faults> {
        let origin = settings.first().map(|setting| setting.origin.clone()).unwrap_or_default();
        let mut options: Options = settings.into_iter().collect();
        let no_file = || {
            let fault = origin.fault(format!("no OpenAPI description is called `{name}`"));
            fault.hint(format!("pass --openapi {name}.yaml, or set camel.ai.openapi.{name}.file"))
        };
        let headers = options.take_prefixed("header.").into_iter().map(header).collect::<Result<_, _>>()?;
        let for_some = options.take_for_tools();
        let config = Self {
            file: options.path("file").ok_or_else(no_file)?,
            base_url: options.read("baseUrl", address),
            prefix: options.text("toolPrefix").unwrap_or_default(),
            include: options.filled("include"),
            exclude: options.filled("exclude"),
            tags: ["openapi".into(), format!("openapi:{name}")]
                .into_iter()
                .chain(options.list("tags"))
                .collect(),
            headers,
            bearer_token: options.text("bearerToken"),
            basic: options.text("username").zip(Some(options.text("password").unwrap_or_default())),
            api_key: options.filled("apiKey"),
            client: options.text("clientId").zip(Some(options.text("clientSecret").unwrap_or_default())),
            token_url: options.read("tokenUrl", address),
            scopes: options.list("scopes"),
            options: options.take_rest().into_iter().map(|setting| (None, setting)).chain(for_some).collect(),
            name,
        };
        let mut faults = std::mem::take(options.faults());
        for name in config.options.iter().map(|(name, _)| name.as_deref().unwrap_or("tool")) {
            let mut options: Options =
                config.options_for(|it| WildMatch::new(it).matches(name), []).into_iter().collect();
            OPTIONS.into_iter().for_each(|name| options.know(name));
            faults.keep(Tool::check_options("tool", &origin, options, Some(&SimpleRules)));
        }
        faults.or(config)
    }

    pub(super) fn origin(&self) -> Origin {
        Origin::File(self.file.as_path().into(), 0)
    }

    /// The options for all, and those under a pattern that `is_meant`. `tags` are the operation's own.
    pub(super) fn options_for(
        &self,
        is_meant: impl Fn(&str) -> bool,
        tags: impl IntoIterator<Item = String>,
    ) -> Vec<Setting> {
        let chosen = self.options.iter().filter(|(pattern, _)| pattern.as_deref().is_none_or(&is_meant));
        let (more_tags, mut others): (Vec<_>, Vec<_>) =
            chosen.map(|(_, it)| it.clone()).partition(|it| it.key == "tags");
        let tags = self.tags.iter().cloned().chain(tags).chain(more_tags.into_iter().map(|it| it.value));
        others.push(Setting::new("tags", tags.collect::<Vec<_>>().join(",")));
        others
    }
}

fn address(setting: &Setting) -> Result<Url, Fault> {
    let url = Url::parse(setting.value.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| setting.fault("expected an http or https address"))
}

/// A variable has `_` for `-`.
fn header((name, setting): (String, Setting)) -> Result<(String, String), Fault> {
    let name = if name.contains(char::is_lowercase) { name } else { name.replace('_', "-") };
    let value = setting.value.trim();
    if HeaderName::try_from(&name).is_err() || HeaderValue::try_from(value).is_err() {
        return Err(setting.fault("this cannot be a header"));
    }
    Ok((name, value.into()))
}
