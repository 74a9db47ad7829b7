//! `pollEnrich` of `file:FOLDER?fileName=NAME` reads one file, and never one outside the folder.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use cameleer_runtime_agent::read_text;

use super::{Component, Functions};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::component::control_headers;
use crate::language::simple::{Part, Template};
use crate::run::exception::Flow;
use crate::run::pipeline::Built;
use crate::run::pipeline::Processor;
use crate::run::{Exception, Exchange, descriptors};

pub(super) const COMPONENT: Component = Component {
    schemes: &["file"],
    path_options: &["directoryName"],
    functions: |option| {
        if option.is_empty() || option.eq_ignore_ascii_case("fileName") {
            Functions::Always
        } else {
            Functions::Never
        }
    },
    ..Component::NONE
};

struct Read {
    /// The part of the path that the author spelt out.
    folder: PathBuf,
    name: Template,
}

pub(crate) fn poll(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let address = match spelt_as_expression(fields, compiler) {
        Some(uri) => {
            Address::parse(uri.node.text().unwrap_or_default(), &uri.origin, Vec::new(), true, compiler)
        }
        None => Address::read(fields, true, compiler),
    };
    // A file is there or it is not: nothing waits for one.
    let _ = ["timeout", "cacheSize"].map(|name| fields.options(compiler).take(name));
    let mut address = address?;
    if address.scheme != "file" {
        compiler.fault(
            address.fault("cannot be polled").hint("`pollEnrich` reads a `file:`; `to` calls the others"),
        );
        return None;
    }
    let name = address.options.text("fileName");
    address.options.choice("noop", &[("true", ())]);
    address.options.choice("idempotent", &[("false", ())]);
    address.options.choice("charset", &[("UTF-8", ())]);
    let path =
        name.map(|name| format!("{}/{name}", if address.path.is_empty() { "." } else { &address.path }));
    let path = compiler.faults.keep(path.ok_or_else(|| address.fault("needs a `fileName`")));
    let origin = address.origin.clone();
    address.close(compiler);

    let mut name = compiler.check(Template::parse(&path?), &origin)?;
    let folder = name.prefix().rfind('/').map_or("./", |slash| &name.prefix()[..=slash]).to_owned();
    if let Some(Part::Text(text)) = name.parts.first_mut() {
        *text = text.strip_prefix(&folder).unwrap_or(text).to_owned();
    }
    Some(Box::new(Read { folder: origin.resolve(&folder), name }))
}

/// The URI in `simple:` or `constant:`, under however many `expression:` keys.
fn spelt_as_expression(
    fields: &mut Fields,
    compiler: &mut Compiler,
) -> Option<cameleer_runtime_agent::yaml::Entry> {
    let entry = ["expression", "simple", "constant"].into_iter().find_map(|name| fields.take(name))?;
    if entry.node.text().is_some() {
        return Some(entry);
    }
    let mut inner = Fields::open(entry, "", compiler);
    let uri = spelt_as_expression(&mut inner, compiler);
    inner.close(compiler);
    uri
}

#[async_trait]
impl Processor for Read {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let name = self.name.render(exchange)?;
        control_headers::refuse(control_headers::FILE, exchange)?;
        if exchange.headers.order("CamelFileName").is_some_and(|asked| !name.contains(&*asked)) {
            let problem = "`CamelFileName` does not choose the file; write fileName=${header.CamelFileName}";
            return Err(Exception::illegal(problem).into());
        }
        let _descriptor = descriptors::take(1, exchange).await?;
        exchange.headers.report("CamelFileName", name.as_str());
        let is_confined = self.name.has_holes();
        let folder = self.folder.clone();
        let opened = tokio::task::spawn_blocking(move || {
            open(&folder, Path::new(&name), is_confined)?
                .map(|file| Ok((file.metadata()?.len(), file)))
                .transpose()
        });
        let Some((size, file)) = opened.await.map_err(io::Error::from).flatten().map_err(unreadable)? else {
            exchange.body = serde_json::Value::Null;
            return Ok(());
        };
        exchange.program().check_size("the file", size as usize)?;
        exchange.make_room(size).await;
        let text = tokio::task::spawn_blocking(move || read_text(file)).await;
        let text = text.map_err(io::Error::from).flatten().map_err(unreadable)?;
        exchange.make_room_for(&text).await;
        exchange.body = text.into();
        Ok(())
    }
}

fn unreadable(error: io::Error) -> Exception {
    Exception::new("java.io.IOException", format!("the file cannot be read: {error}"))
}

/// The file `name` in `folder`, if there is one.
fn open(folder: &Path, name: &Path, is_confined: bool) -> io::Result<Option<std::fs::File>> {
    let outside = || io::Error::other("its name leads out of the endpoint's folder");
    // Before the disk is asked, so that the answer does not tell what exists out there.
    if is_confined
        && name
            .components()
            .any(|part| !matches!(part, std::path::Component::Normal(_) | std::path::Component::CurDir))
    {
        return Err(outside());
    }
    match folder.join(name).canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(path) if is_confined && !path.starts_with(folder.canonicalize()?) => Err(outside()),
        Ok(path) if !path.is_file() => Ok(None),
        path => std::fs::File::open(path?).map(Some),
    }
}
