//! The steps that change the body's type.

use serde_json::Value;

use super::Built;
use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::run::Exception;
use crate::run::pipeline::plain;
use crate::run::value;
use crate::run::value::Type;

pub(super) fn convert_body(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let name = fields.required_setting("type", compiler);
    fields.options(compiler).choice("charset", &[("UTF-8", ())]);
    let name = name?;
    let kind = compiler.check(Type::named(&name.value), &name.origin)?;
    plain(move |exchange| {
        exchange.body = kind.convert(exchange.body.clone(), exchange)?;
        Ok(())
    })
}

pub(super) fn marshal(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let (is_pretty, _) = json_format(fields, compiler)?;
    plain(move |exchange| {
        exchange.body =
            if is_pretty { format!("{:#}", exchange.body) } else { exchange.body.to_string() }.into();
        exchange.headers.set("Content-Type", "application/json");
        Ok(())
    })
}

pub(super) fn unmarshal(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let (_, kind) = json_format(fields, compiler)?;
    plain(move |exchange| {
        if let Value::String(text) = &exchange.body {
            let unreadable = |error| {
                Exception::new(
                    "com.fasterxml.jackson.core.JsonParseException",
                    format!("the body is not JSON: {error}"),
                )
            };
            value::check_json_size(text, exchange)?;
            exchange.body = kind.convert(serde_json::from_str(text).map_err(unreadable)?, exchange)?;
        }
        Ok(())
    })
}

/// Reads `json: {...}`: whether to indent, and the type to read into.
fn json_format(fields: &mut Fields, compiler: &mut Compiler) -> Option<(bool, Type)> {
    let mut json = Fields::open(fields.require("json", compiler)?, "", compiler);
    let options = json.options(compiler);
    // Every Java library reads and writes the same JSON.
    let _ = (
        options.take("library"),
        options.flag("useList"),
        options.choice("contentTypeHeader", &[("true", ())]),
    );
    let kind =
        options.read("unmarshalType", |it| Type::named(&it.value).map_err(|problem| it.fault(problem)));
    let format = (options.flag("prettyPrint").unwrap_or(false), kind.unwrap_or(Type::Any));
    json.close(compiler);
    Some(format)
}
