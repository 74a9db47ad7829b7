//! The envelope's options for one tool. The hints set their defaults.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::definition::Definition;
use crate::fault::Fault;
use crate::options::{Options, Setting};
use crate::policy::{BreakerTerms, Redaction, Rule, RuleCompiler, RuleScope};

pub(crate) struct Guards {
    pub(crate) policy: Option<Setting>,
    pub(crate) allowed_roles: Vec<String>,
    pub(crate) all_roles_required: bool,
    pub(crate) authorize: Option<NamedRule>,
    pub(crate) cache_ttl: Option<Duration>,
    pub(crate) rate_limit: Option<(u32, Duration)>,
    pub(crate) breaker: Option<BreakerTerms>,
    pub(crate) approval: ApprovalRule,
    pub(crate) approvers: Option<u32>,
    pub(crate) approval_endpoint: Option<Setting>,
    pub(crate) approval_timeout: Duration,
    pub(crate) idempotency: Idempotency,
    pub(crate) idempotency_window: Duration,
    pub(crate) compensation: Option<Setting>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) redaction: Redaction,
    pub(crate) audit: bool,
    pub(crate) journal: bool,
    /// The arguments that the journal leaves out.
    pub(crate) journal_omit: Vec<String>,
    pub(crate) task: TaskUse,
}

/// When a client that can follow tasks gets one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskUse {
    /// If the call waits, or runs long.
    Auto,
    /// For every call that is let in.
    Always,
    /// The same, and other clients of MCP 2026-07-28 are refused.
    Required,
    /// For none.
    Never,
}

const TASK_USES: [(&str, TaskUse); 4] = [
    ("auto", TaskUse::Auto),
    ("always", TaskUse::Always),
    ("required", TaskUse::Required),
    ("never", TaskUse::Never),
];

/// A rule and its text, for the audit record and the approver.
pub(crate) struct NamedRule {
    pub(crate) source: String,
    pub(crate) rule: Arc<dyn Rule>,
}

pub(crate) enum ApprovalRule {
    Never,
    /// Every call waits because the tool is destructive, unless the policy or a grant waives that.
    ByHint,
    Always,
    When(NamedRule),
}

/// Which calls are deduplicated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Idempotency {
    All,
    /// Those with an `idempotency_key` or a call id, and any other only while it is parked.
    Keyed,
    None,
}

impl Guards {
    /// The names in rules are checked if `knows_arguments`.
    pub(super) fn read(
        definition: &Definition,
        options: &mut Options,
        rules: Option<&dyn RuleCompiler>,
        knows_arguments: bool,
    ) -> Self {
        const HOUR: Duration = Duration::from_hours(1);
        let hints = &definition.hints;
        let declaring = knows_arguments.then_some(definition);
        let is_imported = definition.provider().is_some();
        let repeatable = hints.read_only == Some(true) || hints.idempotent == Some(true);
        let auto = if repeatable { Idempotency::None } else { Idempotency::All };
        let modes = [
            ("auto", auto),
            ("true", Idempotency::All),
            ("keyed", Idempotency::Keyed),
            ("false", Idempotency::None),
        ];
        let usual_mode = if is_imported && hints.read_only != Some(true) { Idempotency::Keyed } else { auto };
        // The client of an imported tool has a timeout of its own, and cancels.
        let usual_timeout = if is_imported { HOUR } else { Duration::from_secs(20) };
        let approvers = options.number("approvers").map(std::num::NonZeroU32::get);
        let by_hint = || match hints.destructive {
            Some(true) => ApprovalRule::ByHint,
            _ if approvers.is_some() => ApprovalRule::Always,
            _ => ApprovalRule::Never,
        };
        let approval = options.read("approval", |it| match it.value.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(by_hint()),
            "always" | "true" => Ok(ApprovalRule::Always),
            "never" | "false" if approvers.is_some() => {
                Err(it.fault("with `approvers`, nobody would ever be asked"))
            }
            "never" | "false" => Ok(ApprovalRule::Never),
            rule if rule.contains('{') => compile(it, rules, declaring).map(ApprovalRule::When),
            word => {
                Err(it.expected("auto, always, never or a rule").suggest(word, ["auto", "always", "never"]))
            }
        });
        options.read("idempotentRepository", |it| match it.value.trim() {
            "#store" | "#bean:store" => Ok(()),
            _ => Err(it
                .expected("`#store`")
                .hint("keys are kept with the audit record, in the store that camel.ai.store chooses")),
        });
        let rate_period = options.period("rateLimitPeriod").unwrap_or(Duration::from_mins(1));
        let breaker = BreakerTerms {
            threshold: options.number("circuitBreakerThreshold").unwrap_or(0),
            delay: options.duration("circuitBreakerDelay").unwrap_or(Duration::from_secs(30)),
            fallback: options.text("circuitBreakerFallback"),
        };
        // A guard that is present but blank is a fault: read as "none", a missing property would open the tool.
        let roles = options.read("allowedRoles", |it| {
            Some(it.items()).filter(|roles| !roles.is_empty()).ok_or_else(|| it.expected("one role or more"))
        });
        let audit = options.flag("audit").unwrap_or(true);
        // A misspelt name would leave its argument in. The options of a server are for tools with all kinds of arguments.
        let journal_omit = options.read("journalOmit", |it| {
            let names = || definition.argument_names();
            let is_wrong = |name: &&String| {
                let is_declared = names().any(|own| own.eq_ignore_ascii_case(name));
                knows_arguments && !is_imported && !is_declared
            };
            match it.items().iter().find(is_wrong) {
                Some(name) => {
                    Err(it.fault(format!("the tool has no argument `{name}`")).suggest(name, names()))
                }
                None => Ok(it.items()),
            }
        });
        Self {
            policy: options.take("authorizationPolicy"),
            allowed_roles: roles.unwrap_or_default(),
            all_roles_required: options.flag("allRolesRequired").unwrap_or(false),
            authorize: options.read("authorize", |it| compile(it, rules, declaring)),
            cache_ttl: options.duration("cacheTtl").filter(|ttl| !ttl.is_zero()),
            rate_limit: options
                .number::<std::num::NonZeroU32>("rateLimit")
                .map(|calls| (calls.get(), rate_period)),
            breaker: Some(breaker).filter(|terms| terms.threshold > 0),
            approval: approval.unwrap_or_else(by_hint),
            approvers,
            approval_endpoint: options.filled("approvalEndpoint"),
            approval_timeout: options.period("approvalTimeout").unwrap_or(HOUR),
            idempotency: options.choice("idempotency", &modes).unwrap_or(usual_mode),
            idempotency_window: options.period("idempotencyWindow").unwrap_or(HOUR),
            compensation: options.filled("compensation"),
            timeout: Some(options.duration("timeout").unwrap_or(usual_timeout)).filter(|it| !it.is_zero()),
            redaction: options.read("redact", Redaction::parse).unwrap_or_default(),
            audit,
            journal: options.flag("journal").unwrap_or(audit),
            journal_omit: journal_omit.unwrap_or_default(),
            task: options.choice("task", &TASK_USES).unwrap_or(TaskUse::Auto),
        }
    }

    /// The options that are in force, for `tool show`. Endpoints are left at their scheme if they may hold a secret.
    pub(crate) fn describe(&self) -> Map<String, Value> {
        let time = |duration: Duration| humantime::format_duration(duration).to_string();
        let endpoint = |it: &Setting| match it.value.split_once(':') {
            Some((scheme, _)) if scheme != "direct" => format!("{scheme}:…"),
            _ => it.value.clone(),
        };
        let approval = match &self.approval {
            ApprovalRule::Never => None,
            ApprovalRule::ByHint | ApprovalRule::Always => Some("always".to_owned()),
            ApprovalRule::When(rule) => Some(rule.source.clone()),
        };
        let idempotency = match self.idempotency {
            Idempotency::All => "true",
            Idempotency::Keyed => "keyed",
            Idempotency::None => "false",
        };
        let options = [
            ("authorizationPolicy", self.policy.as_ref().map(|it| it.value.clone())),
            ("allowedRoles", Some(self.allowed_roles.join(",")).filter(|it| !it.is_empty())),
            ("authorize", self.authorize.as_ref().map(|rule| rule.source.clone())),
            ("cacheTtl", self.cache_ttl.map(time)),
            ("rateLimit", self.rate_limit.map(|(calls, _)| calls.to_string())),
            ("rateLimitPeriod", self.rate_limit.map(|(_, period)| time(period))),
            ("circuitBreakerThreshold", self.breaker.as_ref().map(|it| it.threshold.to_string())),
            ("circuitBreakerDelay", self.breaker.as_ref().map(|it| time(it.delay))),
            ("approval", Some(approval.clone().unwrap_or("never".into()))),
            ("approvers", self.approvers.map(|count| count.to_string())),
            ("approvalEndpoint", self.approval_endpoint.as_ref().map(endpoint)),
            ("approvalTimeout", approval.map(|_| time(self.approval_timeout))),
            ("idempotency", Some(idempotency.into())),
            (
                "idempotencyWindow",
                (self.idempotency != Idempotency::None).then(|| time(self.idempotency_window)),
            ),
            ("compensation", self.compensation.as_ref().map(endpoint)),
            ("timeout", Some(self.timeout.map_or("0".into(), time))),
            ("redact", Some(self.redaction.names()).filter(|it| !it.is_empty())),
            ("audit", Some(self.audit.to_string())),
            ("journal", (self.journal != self.audit).then(|| self.journal.to_string())),
            ("journalOmit", Some(self.journal_omit.join(",")).filter(|it| !it.is_empty())),
            ("task", TASK_USES[1..].iter().find(|(_, it)| *it == self.task).map(|(word, _)| (*word).into())),
        ];
        options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into()))).collect()
    }
}

fn compile(
    setting: &Setting,
    rules: Option<&dyn RuleCompiler>,
    declaring: Option<&Definition>,
) -> Result<NamedRule, Fault> {
    let rules = rules.ok_or_else(|| {
        setting
            .fault("this host has no language for rules")
            .hint("use `Tool::from_options` with a `RuleCompiler`")
    })?;
    // Camel joins YAML options into a URI, so rules written for it spell `&` and `+` this way.
    let source = setting.value.trim().replace("%26", "&").replace("%2B", "+").replace("%2b", "+");
    let rule = rules.compile(&source).map_err(|problem| setting.fault(problem))?;
    if let Some(tool) = declaring {
        if let Some(twins) = tool.declared.twins().next() {
            return Err(setting.fault(twins));
        }
        let scope =
            RuleScope { argument_names: tool.argument_names().collect(), input_schema: tool.input_schema() };
        rule.check_names(&scope).map_err(|problem| setting.fault(problem))?;
    }
    Ok(NamedRule { source, rule })
}
