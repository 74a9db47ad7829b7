//! The steps that send, wait, log and end.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::parse_duration;

use super::Built;
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::component;
use crate::language::simple::Template;
use crate::language::{Expression, Purpose};
use crate::run::exception;
use crate::run::exception::{Flow, Interrupt};
use crate::run::pipeline::{Pipeline, Processor, plain};
use crate::run::{Exception, Exchange, value};

pub(super) fn to(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let address = Address::read(fields, false, compiler);
    // Every endpoint here answers, whichever is asked for.
    fields.options(compiler).choice("pattern", &[("InOnly", ()), ("InOut", ())]);
    address?.producer(compiler)
}

pub(super) fn to_dynamic(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let address = Address::read(fields, true, compiler);
    // The scheme is fixed at start, and so is the endpoint: there is nothing to restrict or to cache.
    let _ = (fields.options(compiler).take("allowedSchemes"), fields.options(compiler).take("cacheSize"));
    address?.producer(compiler)
}

pub(super) fn process(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    struct Shared(Arc<dyn Processor>);

    #[async_trait]
    impl Processor for Shared {
        async fn process(&self, exchange: &mut Exchange) -> Flow {
            self.0.process(exchange).await
        }
    }

    let name = fields.required_setting("ref", compiler)?;
    let known = compiler.program.processors.get(name.value.trim_start_matches('#')).cloned();
    let missing = || {
        name.expected("a registered processor")
            .hint("a Rust host registers one with `CamelContext::add_processor`")
    };
    Some(Box::new(Shared(compiler.faults.keep(known.ok_or_else(missing))?)))
}

pub(super) fn log(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let message = fields.required_setting("message", compiler);
    let options = fields.options(compiler);
    let level = component::LogLevel::read(options, "loggingLevel");
    let name = options.text("logName");
    options.take("marker");
    let message = message?;
    let message = compiler.check(Template::parse(message.value.trim()), &message.origin)?.unescaped();
    plain(move |exchange| {
        let message = exchange.headers.exits.unnoticed(|| message.render(exchange))?;
        level.write(name.as_deref().unwrap_or(&exchange.route_id), &message);
        Ok(())
    })
}

pub(super) fn delay(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    struct Delay(Expression);

    #[async_trait]
    impl Processor for Delay {
        async fn process(&self, exchange: &mut Exchange) -> Flow {
            tokio::time::sleep(duration(&self.0.evaluate(exchange)?).map_err(Exception::illegal)?).await;
            Ok(())
        }
    }

    fn duration(value: &serde_json::Value) -> Result<Duration, String> {
        parse_duration(value::text(value).trim_end_matches(".0"))
            .map_err(|problem| format!("`delay`: {problem}"))
    }

    let expression = Expression::read(fields, Purpose::Value, compiler);
    // No delay holds a thread.
    fields.options(compiler).flag("asyncDelayed");
    let expression = expression?;
    compiler.check(expression.as_constant().map(duration).transpose(), &fields.origin)?;
    Some(Box::new(Delay(expression)))
}

pub(super) fn stop(_: &mut Fields, _: &mut Compiler) -> Built {
    plain(|_| Err(Interrupt::Stop))
}

pub(super) fn throw(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let options = fields.options(compiler);
    let class = options.text("exceptionType").unwrap_or_else(|| "java.lang.RuntimeException".into());
    let message = options.text("message").unwrap_or_default();
    let message = compiler.check(Template::parse(&message), &fields.origin)?.unescaped();
    compiler.thrown.insert(exception::simple_name(&class).to_owned());
    plain(move |exchange| Err(Exception::new(class.clone(), message.render(exchange)?).into()))
}

pub(super) fn group(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    struct Group(Pipeline);

    #[async_trait]
    impl Processor for Group {
        async fn process(&self, exchange: &mut Exchange) -> Flow {
            self.0.run(exchange).await
        }
    }

    Some(Box::new(Group(super::steps(fields, compiler))))
}
