//! The programs that start other programs, as far as their arguments tell which.

use super::Problem;

const SHELLS: [&str; 7] = ["sh", "bash", "zsh", "dash", "ksh", "ash", "su"];

/// Each with its options that take a value, and how many of its operands come before the command.
const WRAPPERS: [(&str, &[&str], usize); 17] = [
    ("builtin", &[], 0),
    ("busybox", &[], 0),
    ("command", &[], 0),
    ("doas", &["-u", "-C"], 0),
    ("env", &["-u", "--unset"], 0),
    ("exec", &["-a"], 0),
    ("ionice", &["-c", "-n"], 0),
    ("nice", &["-n"], 0),
    ("nohup", &[], 0),
    ("npx", &["-p", "--package"], 0),
    ("setsid", &[], 0),
    ("stdbuf", &["-i", "-o", "-e"], 0),
    ("sudo", &["-u", "-g", "-h", "-p", "-C", "-r", "-t", "-T", "-U", "--user", "--group"], 0),
    ("time", &["-f", "-o"], 0),
    ("timeout", &["-s", "-k", "--signal", "--kill-after"], 1),
    ("uvx", &["-p", "--python", "--from", "--with", "--project", "--package", "--extra", "--group"], 0),
    ("xargs", &["-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s"], 0),
];

/// Other ways to write one of those: a program, its first arguments, and what that amounts to.
const ALIASES: [(&str, &[&str], &str); 9] = [
    ("bunx", &[], "npx"),
    ("npm", &["exec"], "npx"),
    ("pnpm", &["dlx"], "npx"),
    ("pnpm", &["exec"], "npx"),
    ("yarn", &["dlx"], "npx"),
    ("pipx", &["run"], "uvx"),
    ("poetry", &["run"], "uvx"),
    ("uv", &["run"], "uvx"),
    ("uv", &["tool", "run"], "uvx"),
];

/// In place of what `xargs` reads.
pub(super) const INPUT: &str = "$INPUT";

pub(super) enum Inner {
    Command(Vec<String>),
    Script(String),
}

/// The arguments that may be paths.
pub(super) fn operands(program: &str, args: &[String]) -> Vec<String> {
    if program == "find" {
        return starts_of_find(args);
    }
    let end_of_options = args.iter().position(|arg| arg == "--").unwrap_or(args.len());
    let before = args[..end_of_options].iter().filter(|arg| !arg.starts_with('-'));
    before.chain(args.iter().skip(end_of_options + 1)).filter(|arg| !arg.is_empty()).cloned().collect()
}

/// `text` is what the program is fed, if the script spells that out.
pub(super) fn started_by(program: &str, args: &[String], text: Option<&str>) -> Result<Vec<Inner>, Problem> {
    let inner = match program {
        "find" => return Ok(started_by_find(args)),
        "eval" => Some(Inner::Script(args.join(" "))),
        "trap" => args.iter().find(|it| !it.starts_with('-')).map(|it| Inner::Script(it.clone())),
        "command" if args.first().is_some_and(|it| it == "-v" || it == "-V") => None,
        _ if SHELLS.contains(&program) => script_of_shell(args).or(text).map(|it| Inner::Script(it.into())),
        _ => wrapped(program, args)?.map(Inner::Command),
    };
    Ok(Vec::from_iter(inner))
}

fn script_of_shell(args: &[String]) -> Option<&str> {
    let is_short_options = |arg: &str| arg.starts_with('-') && !arg.starts_with("--");
    let at = args.iter().position(|arg| is_short_options(arg) && arg.contains('c'))?;
    let takes_value = |arg: &str| is_short_options(arg) && arg.ends_with(['o', 'O']);
    let script = args[at..].windows(2).find(|pair| !takes_value(&pair[0]) && !pair[1].starts_with('-'))?;
    Some(&script[1])
}

fn wrapped(program: &str, args: &[String]) -> Result<Option<Vec<String>>, Problem> {
    let starts_with = |first: &[&str]| args.get(..first.len()).is_some_and(|given| given == first);
    if let Some((_, first, usual)) =
        ALIASES.iter().find(|(name, first, _)| *name == program && starts_with(first))
    {
        return wrapped(usual, &args[first.len()..]);
    }
    let Some((_, with_values, own_operands)) = WRAPPERS.iter().find(|(name, ..)| *name == program) else {
        return Ok(None);
    };
    let mut at = 0;
    while let Some(option) = args.get(at).filter(|arg| arg.starts_with('-') || is_assignment(arg)) {
        let changes_all = ["-S", "--split-string", "-C", "--chdir"].iter().any(|it| option.starts_with(it));
        if program == "env" && changes_all {
            return Err("`env` is given an option that changes its command");
        }
        at += 1 + usize::from(takes_next_word(option, with_values));
    }
    let mut words = args.get(at + own_operands..).unwrap_or_default().to_vec();
    if program == "xargs" && !words.is_empty() {
        words.push(INPUT.into());
    }
    Ok(Some(words).filter(|words| !words.is_empty()))
}

/// Of short options in one word, the first that takes a value takes the rest of the word, or else the next word.
fn takes_next_word(option: &str, with_values: &[&str]) -> bool {
    let Some(letters) = option.strip_prefix('-').filter(|rest| !rest.starts_with('-')) else {
        return with_values.contains(&option);
    };
    let first = letters.find(|letter| with_values.contains(&format!("-{letter}").as_str()));
    first.is_some_and(|at| at + 1 == letters.len())
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(|it| it.is_alphanumeric() || it == '_'))
}

/// What it finds lies below them.
fn starts_of_find(args: &[String]) -> Vec<String> {
    let rest = args.iter().skip_while(|arg| ["-H", "-L", "-P"].contains(&arg.as_str()));
    let starts: Vec<_> =
        rest.take_while(|arg| !arg.starts_with(['-', '(', '!'])).map(|it| format!("{it}/*")).collect();
    if starts.is_empty() { vec!["*".into()] } else { starts }
}

fn started_by_find(args: &[String]) -> Vec<Inner> {
    let found = starts_of_find(args);
    let actions = args.split(|arg| ["-exec", "-execdir", "-ok", "-okdir"].contains(&arg.as_str())).skip(1);
    let command = |action: &[String]| {
        let words = action.iter().take_while(|word| *word != ";" && *word != "+");
        Inner::Command(
            words.flat_map(|word| if word == "{}" { found.clone() } else { vec![word.clone()] }).collect(),
        )
    };
    actions.map(command).collect()
}
