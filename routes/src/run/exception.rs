//! Failures inside a route. They carry Java's class names, because that is what route files catch.

use std::borrow::Cow;
use std::fmt;

use cameleer_runtime_agent::{Effect, Evidence, Origin, ToolError};
use serde_json::{Map, Value};

/// A failure that `doCatch` and `onException` can handle.
#[derive(Debug, Clone, thiserror::Error)]
pub struct Exception(Box<Inner>);

#[derive(Debug, Clone)]
struct Inner {
    class: Cow<'static, str>,
    message: String,
    details: Map<String, Value>,
    /// The step that it came from.
    origin: Origin,
    /// What that step had done when it failed.
    effect: Effect,
}

/// Each class that we throw or know, by its simple name, and its superclass.
const SUPERCLASSES: &[(&str, &str)] = &[
    ("Exception", "Throwable"),
    ("RuntimeException", "Exception"),
    ("IOException", "Exception"),
    ("CamelException", "Exception"),
    ("SQLException", "DataAccessException"),
    ("SQLIntegrityConstraintViolationException", "DataIntegrityViolationException"),
    ("DataIntegrityViolationException", "SQLException"),
    ("DataTruncation", "SQLException"),
    ("DataAccessException", "RuntimeException"),
    ("IllegalArgumentException", "RuntimeException"),
    ("IllegalStateException", "RuntimeException"),
    ("RuntimeCamelException", "RuntimeException"),
    ("PathNotFoundException", "RuntimeException"),
    ("TypeConversionException", "RuntimeCamelException"),
    ("ExecException", "RuntimeCamelException"),
    ("ToolCallException", "RuntimeCamelException"),
    ("InteractionUnavailableException", "RuntimeCamelException"),
    ("ModelException", "RuntimeCamelException"),
    ("CamelAuthorizationException", "CamelException"),
    ("HttpOperationFailedException", "CamelException"),
    ("JsonProcessingException", "IOException"),
    ("JsonParseException", "JsonProcessingException"),
    ("SocketException", "IOException"),
    ("ConnectException", "SocketException"),
    ("SocketTimeoutException", "IOException"),
];

impl Exception {
    /// An exception of a Java class such as `java.lang.IllegalStateException`.
    pub fn new(class: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            class: class.into(),
            message: message.into(),
            details: Map::new(),
            origin: Origin::Code,
            effect: Effect::None,
        }))
    }

    /// A value that cannot be used where it is.
    pub(crate) fn illegal(message: impl Into<String>) -> Self {
        Self::new("java.lang.IllegalArgumentException", message)
    }

    /// Adds what `${exception.NAME}` gives.
    pub(crate) fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0.details.insert(name.into(), value.into());
        self
    }

    /// Notes what its step saw of a write before it failed. Unless that is a definite refusal, the step is not run again.
    #[must_use]
    pub fn after(mut self, evidence: Evidence) -> Self {
        self.0.effect = self.0.effect.max(evidence.effect());
        self
    }

    /// Whether its step plainly had no effect, so that it can be run again.
    pub(crate) fn had_no_effect(&self) -> bool {
        self.0.effect == Effect::None
    }

    pub(crate) fn at(mut self, origin: &Origin) -> Self {
        if self.0.origin == Origin::Code {
            self.0.origin = origin.clone();
        }
        self
    }

    /// Its class.
    pub fn class(&self) -> &str {
        &self.0.class
    }

    /// Its message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// How many steps up its ancestry `class` stands, if it does. Packages are ignored: they move between releases.
    pub(crate) fn distance_to(&self, class: &str) -> Option<usize> {
        let superclass = |name: &&str| match SUPERCLASSES.iter().find(|(known, _)| known == name) {
            Some((_, superclass)) => Some(*superclass),
            None => (*name != "Throwable").then_some("RuntimeException"),
        };
        std::iter::successors(Some(simple_name(self.class())), superclass)
            .position(|name| name == simple_name(class))
    }

    /// What expressions see of it.
    pub(crate) fn to_value(&self) -> Value {
        let mut fields = self.0.details.clone();
        let class = serde_json::json!({"name": self.class(), "simpleName": simple_name(self.class())});
        fields.extend([("class".into(), class), ("message".into(), self.message().into())]);
        fields.into()
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        match (simple_name(self.class()), &self.0.origin) {
            (class, Origin::File(file, line)) => {
                write!(f, " ({class} at {}:{line})", file.file_name().unwrap_or_default().display())
            }
            (class, _) => write!(f, " ({class})"),
        }
    }
}

pub(crate) fn simple_name(class: &str) -> &str {
    class.trim().rsplit('.').next().unwrap_or_default()
}

/// The simple names of the classes that steps and components throw.
pub(crate) fn known_classes() -> impl Iterator<Item = &'static str> {
    SUPERCLASSES.iter().flat_map(|(class, superclass)| [*class, *superclass])
}

/// An error and its causes, on one line.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let all = std::iter::successors(Some(error), |error| error.source());
    let mut texts: Vec<_> = all.map(ToString::to_string).collect();
    texts.dedup_by(|cause, outer| outer.contains(cause.as_str()));
    texts.join(": ")
}

/// Why a route does not go on to its next step.
#[derive(Debug)]
pub(crate) enum Interrupt {
    /// A step failed, and no `onException` has seen that yet.
    Thrown(Exception),
    /// A step failed, and the `onException`s have had their turn. A `doTry` further out can still catch it.
    Unhandled(Exception),
    /// The route ends here, successfully.
    Stop,
    /// The call ends here, and nothing can catch that.
    Abort(ToolError),
}

impl From<Exception> for Interrupt {
    fn from(exception: Exception) -> Self {
        Self::Thrown(exception)
    }
}

/// What a step leaves behind.
pub(crate) type Flow = Result<(), Interrupt>;
