//! The steps that set and remove parts of the message.

use regex::RegexBuilder;
use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::Built;
use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::component::control_headers;
use crate::language::{Expression, Purpose};
use crate::run::Exchange;
use crate::run::pipeline::plain;

/// The key that marks a `setBody` whose body is run as SQL.
pub(super) const STATEMENT: &str = "(statement)";
/// The key that marks one whose body may be sent as a form.
pub(super) const FORM: &str = "(form)";

pub(super) fn set_body(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let mark = fields.take_any(&[STATEMENT, FORM]);
    let purpose =
        mark.map_or(Purpose::Body, |mark| if mark.key == FORM { Purpose::Form } else { Purpose::Statement });
    let expression = Expression::read(fields, purpose, compiler)?;
    plain(move |exchange| {
        exchange.body = expression.evaluate(exchange)?;
        Ok(())
    })
}

pub(super) fn set_header(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    set_all(vec![header(fields, compiler)?])
}

pub(super) fn set_headers(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let read = |entry| {
        let mut fields = Fields::open(entry, "", compiler);
        let header = header(&mut fields, compiler);
        fields.close(compiler);
        header
    };
    set_all(fields.list("headers").into_iter().filter_map(read).collect())
}

fn header(fields: &mut Fields, compiler: &mut Compiler) -> Option<(String, Expression)> {
    let name = name(fields, compiler);
    let purpose = match name.as_deref().unwrap_or_default().to_lowercase().as_str() {
        "camelhttpuri" => Purpose::Url,
        "camelhttppath" => Purpose::UrlPath,
        "camelhttpquery" | "camelhttprawquery" => Purpose::UrlQuery,
        "camelsqlquery" => Purpose::Statement,
        "camelexeccommandargs" => Purpose::Arguments,
        _ => Purpose::Value,
    };
    let (name, expression) = name.zip(Expression::read(fields, purpose, compiler))?;
    compiler.check(control_headers::check_step(&name, expression.as_constant()), &fields.origin)?;
    Some((name, expression))
}

fn set_all(headers: Vec<(String, Expression)>) -> Built {
    plain(move |exchange| {
        for (name, expression) in &headers {
            let value = expression.evaluate(exchange)?;
            exchange.headers.set(name, value);
        }
        Ok(())
    })
}

pub(super) fn set_property(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    set_in(|exchange| &mut exchange.properties, fields, compiler)
}

pub(super) fn set_variable(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    set_in(|exchange| &mut exchange.variables, fields, compiler)
}

fn set_in(
    map: fn(&mut Exchange) -> &mut Map<String, Value>,
    fields: &mut Fields,
    compiler: &mut Compiler,
) -> Built {
    let (name, expression) =
        name(fields, compiler).zip(Expression::read(fields, Purpose::Value, compiler))?;
    plain(move |exchange| {
        let value = expression.evaluate(exchange)?;
        map(exchange).insert(name.clone(), value);
        Ok(())
    })
}

pub(super) fn remove_header(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    remove(|exchange, name| exchange.headers.remove(name), fields, compiler)
}

pub(super) fn remove_property(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    remove(|exchange, name| exchange.properties.shift_remove(name), fields, compiler)
}

pub(super) fn remove_variable(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    remove(|exchange, name| exchange.variables.shift_remove(name), fields, compiler)
}

fn remove(
    from: fn(&mut Exchange, &str) -> Option<Value>,
    fields: &mut Fields,
    compiler: &mut Compiler,
) -> Built {
    let name = name(fields, compiler)?;
    plain(move |exchange| {
        from(exchange, &name);
        Ok(())
    })
}

pub(super) fn remove_headers(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    // As in Camel, a pattern is a wildcard or a regular expression, whichever matches.
    let matcher = |pattern: String| {
        let regex = RegexBuilder::new(&format!(r"\A(?:{pattern})\z")).case_insensitive(true).build().ok();
        let wildcard = WildMatch::new_case_insensitive(&pattern);
        move |name: &str| wildcard.matches(name) || regex.as_ref().is_some_and(|regex| regex.is_match(name))
    };
    let pattern = fields.required_setting("pattern", compiler);
    let excluded = fields.options(compiler).text("excludePattern").map(matcher);
    let matches = matcher(pattern?.value);
    plain(move |exchange| {
        exchange
            .headers
            .retain(|name| !matches(name) || excluded.as_ref().is_some_and(|excluded| excluded(name)));
        Ok(())
    })
}

fn name(fields: &mut Fields, compiler: &mut Compiler) -> Option<String> {
    let name = fields.required_setting("name", compiler)?;
    if name.value.trim().is_empty()
        || crate::parse::braces::has_function(&name.value)
        || name.value.starts_with("global:")
    {
        compiler.fault(name.expected("a plain name"));
    }
    Some(name.value.trim().to_owned())
}
