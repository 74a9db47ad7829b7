//! The man pages and the command reference are made from the parser, and the manual's commands run.

use std::collections::BTreeMap;
use std::fs;

use crate::harness::{Ran, World, repository};

fn pages(command: &clap::Command, all: &mut BTreeMap<String, String>, reference: &mut String) {
    let mut page = Vec::new();
    let name = command.get_display_name().unwrap_or("cameleer");
    clap_mangen::Man::new(command.clone()).source("Cameleer").render(&mut page).unwrap();
    all.insert(format!("man/{name}.1"), String::from_utf8(page).unwrap());
    let help = command.clone().term_width(100).render_long_help().to_string();
    let help: Vec<_> = help.lines().map(str::trim_end).collect();
    reference.push_str(&format!(
        "\n## {}\n\n```text\n{}\n```\n",
        command.get_bin_name().unwrap_or(name),
        help.join("\n")
    ));
    assert!(help.contains(&"Examples:"), "{name} has no examples");
    command.get_subcommands().for_each(|inner| pages(inner, all, reference));
}

#[test]
fn generated_pages_are_current() {
    let mut command = cameleer::command().disable_help_subcommand(true);
    command.build();
    let (mut all, mut reference) = (BTreeMap::new(), "# Commands\n\nThis page is generated from `--help`. [Operating](operating.md) explains targets, JSON and exit statuses.\n".into());
    pages(&command, &mut all, &mut reference);
    all.insert("docs/reference/commands.md".into(), reference);
    for (name, fresh) in &all {
        if std::env::var_os("CAMELEER_REGENERATE").is_some() {
            fs::write(repository().join(name), fresh).unwrap();
        }
        let is_current =
            fs::read_to_string(repository().join(name)).is_ok_and(|committed| committed == *fresh);
        assert!(
            is_current,
            "{name} is stale: run `CAMELEER_REGENERATE=1 cargo test --workspace generated_pages`"
        );
    }
    assert_eq!(
        fs::read_dir(repository().join("man")).unwrap().count(),
        all.len() - 1,
        "man/ has a page of no command"
    );
}

#[test]
fn help_says_what_each_command_is_for() {
    let world = World::new();
    for (line, words) in [
        ("--help", "Stop an integration"),
        ("tool -h", "Switch tools off"),
        ("help tool", "Switch tools off"),
    ] {
        crate::harness::says(world.ok(line), words);
    }
}

/// Runs the `console` blocks of a page in one shell, and returns what that printed.
pub(crate) fn run_page(page: &str, world: &World) -> String {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let blocks = text.split("```console\n").skip(1).filter_map(|block| block.split("```").next());
    let commands = blocks.flat_map(str::lines).filter_map(|line| line.strip_prefix("$ "));
    // A command that the page says exits with N must do so, and any other must succeed.
    let checked = |line: &str| match line.split_once("# exits with ") {
        Some((command, status)) => {
            format!("status=0; {command} || status=$?; test $status = {}\n", &status[..1])
        }
        None => format!("{line}\n"),
    };
    // The world has a temporary home already, and ends what runs there.
    let script = commands.map(checked).collect::<String>().replace("$(mktemp -d)", "$CAMELEER_HOME");
    std::os::unix::fs::symlink(repository().join("examples"), world.path("examples")).unwrap();
    let ran = Ran::from(
        world.program("sh").args(["-exc", &script]).env("CAMEL_SERVER_PORT", "0").output().unwrap(),
    );
    assert_eq!(ran.code, 0, "{page}: {}", ran.err);
    ran.out
}

#[test]
fn the_readmes_commands_run() {
    let printed = run_page("README.md", &World::new());
    ["Refunded 25.5 on order A-1", "tool refund disabled", "are intact"]
        .iter()
        .for_each(|words| crate::harness::says(&*printed, words));
}

#[test]
fn the_worked_retry_pays_once() {
    let world = World::new();
    let printed = run_page("docs/concepts.md", &world);
    assert_eq!(printed.lines().filter(|line| *line == "Refunded 20 on order A-1").count(), 2);
    assert_eq!(world.ok("log shop").matches("paying back 20").count(), 1);
}

/// The anchors that GitHub gives the headings of a page.
fn anchors(page: &str) -> Vec<String> {
    let headings =
        page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |letter: char| letter.is_alphanumeric() || " -_".contains(letter);
    headings.map(|heading| heading.to_lowercase().replace(|it| !is_kept(it), "").replace(' ', "-")).collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let folders = ["", "docs", "docs/guides", "docs/reference"].map(|folder| repository().join(folder));
    let files =
        folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for page in files.filter(|file| file.extension() == Some("md".as_ref())) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
