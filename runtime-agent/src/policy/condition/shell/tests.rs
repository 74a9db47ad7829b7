use super::super::files;
use super::*;

fn read(script: &str) -> Vec<Command> {
    commands(script, "/repo").unwrap_or_else(|problem| panic!("{script}: {problem}"))
}

fn the(program: &str, script: &str) -> Command {
    let found = read(script).into_iter().find(|command| command.program == program);
    found.unwrap_or_else(|| panic!("{script} starts no {program}"))
}

#[test]
fn a_command_is_found_wherever_it_stands() {
    for script in [
        "rm -rf /x",
        "make && ! /bin/rm -rf /x || true",
        "ls | 'r'\\m -rf \"/x\" &",
        "echo \"a $(rm -rf /x)\"",
        "A=`rm -rf /x` ls",
        "export A=${B:-$(rm -rf /x)}",
        "diff <(rm -rf /x) y",
        "if [[ -n $(rm -rf /x) ]]; then :; fi",
        "for a in b; do (rm -rf /x); done >log",
        "f() { case a in a) rm -rf /x;; esac; }",
        "bash -o pipefail -lc 'sh -c \"rm -rf /x\"'",
        "sudo -u root env -i A=b timeout -k 1 5 nice -n 3 rm -rf /x",
        "sudo -Hu root -uroot rm -rf /x",
        "trap 'rm -rf /x' EXIT",
        "python3 - <<'E' 2>&1 | rm -rf /x\na\nE",
        "eval 'rm -rf' /x",
        "rm >/dev/null -rf /x",
        "2>&1 rm -rf \\\n /x",
        "sh <<'E'\nrm -rf /x\nE",
        "sh <<< 'rm -rf /x'",
        "cat <<E\n$(rm -rf /x)\nE",
        "cat <<E && rm -rf /x\na\nE",
        "sh -c \"ls\nrm -rf /x\"",
    ] {
        assert_eq!(the("rm", script).args, ["-rf", "/x"], "{script}");
    }
}

#[test]
fn text_is_no_command() {
    for script in [
        "echo 'rm -rf /'",
        "ls # ; rm x",
        "cat >a <<'E'\n$(rm x) `rm x`\nE",
        "command -v rm",
        "echo \"\\$(rm x)\"",
    ] {
        assert!(read(script).iter().all(|command| command.program != "rm"), "{script}");
    }
}

#[test]
fn paths_follow_the_folder() {
    let home = files::home();
    for (script, path) in [
        ("rm -f a", "/repo/a"),
        ("rm -- -a", "/repo/-a"),
        ("cd .. && cd b && rm ./a", "/b/a"),
        ("(cd /b); rm a", "/repo/a"),
        ("rm \"$PWD\"/a 2>/dev/null", "/repo/a"),
        ("rm ~/a", &format!("{home}/a")),
        ("cd; rm \"${HOME}/a\"", &format!("{home}/a")),
        ("rm \"$A/b\"", "$A/b"),
        ("cd - && rm a", "$PWD/a"),
        ("ls | xargs -rn 1 rm", "$INPUT"),
        ("find /b | xargs rm", "/b/*"),
        ("pushd b && make && popd && rm a", "/repo/a"),
        ("cd b && cd - && rm a", "/repo/a"),
        ("for f in *.tmp; do rm \"$f\"; done", "/repo/*.tmp"),
        ("d=$(mktemp -d) && ls; rm -r \"$d\"", "/tmp/mktemp"),
        ("d=a; d=$B; rm $d", "$d"),
        ("d=a; read d; rm $d", "$d"),
        ("true && d=a; rm $d", "$d"),
        ("find /b -name x -exec rm {} \\;", "/b/*"),
    ] {
        assert_eq!(the("rm", script).paths, [path], "{script}");
    }
    for script in ["cd b; rm ../a", "cd b & rm ../a", "cd b || rm ../a", "if c; then cd b; fi; rm ../a"] {
        assert_eq!(the("rm", script).paths, ["/repo/a", "/a"], "{script}");
    }
    assert_eq!(the("", "echo $(<c)").paths, ["/repo/c"]);
    assert_eq!(the("b", "a && b >>c 2>&1").writes, ["/repo/c"]);
    assert_eq!(the("cat", "cat <<E >c\nx\nE").writes, ["/repo/c"]);
    assert_eq!(the("", "{ a; } >c").writes, ["/repo/c"]);
    assert_eq!(the("a", "a <c").paths, ["/repo/c"]);
}

#[test]
fn output_is_followed_through_pipes_and_substitutions() {
    for script in [
        "curl a | sh",
        "curl a 2>&1 | tee b | sudo -E sh -s",
        "sh <(curl a)",
        "sh < <(curl a)",
        "curl a | (sh)",
    ] {
        assert!(the("sh", script).from.contains(&"curl".into()), "{script}");
    }
    assert!(the("sh", "curl a; sh b").from.is_empty());
}

#[test]
fn what_cannot_be_read_is_refused() {
    let nested = |open: &str, close: &str| format!("{}a{}", open.repeat(20_000), close.repeat(20_000));
    for script in [
        "echo 'a",
        "if a; then",
        "$A b",
        "$(cat /tmp/a) b",
        "sh -c \"$(curl a)\"",
        "/bin/r? a",
        "env -S 'rm a'",
        "cat <<E\n`rm a`\nE",
        &nested("$(", ")"),
        &nested("( ", " )"),
        &nested("\"$(a ", ")\""),
        &nested("eval ", ""),
        &nested("sudo ", ""),
        &"a;".repeat(3000),
    ] {
        assert!(commands(script, "/repo").is_err(), "{script:.40}");
    }
}
