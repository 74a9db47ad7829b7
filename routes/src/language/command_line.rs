//! Fills values into a program's arguments, so that none of them becomes an option.

use crate::language::simple::Template;
use crate::run::{Exception, Exchange, value};

/// The arguments. The program looks for options in the first `option_count` of them, up to a `--`.
pub(crate) fn render(
    words: &[Template],
    option_count: usize,
    exchange: &Exchange,
) -> Result<Vec<String>, Exception> {
    let end_of_options = words.iter().position(|word| !word.has_holes() && word.prefix() == "--");
    let option_count = end_of_options.unwrap_or(usize::MAX).min(option_count);
    let mut arguments = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let argument = word.render(exchange)?;
        let starts_with_value = word.has_holes() && word.prefix().is_empty();
        if index < option_count && starts_with_value && is_option(&argument) {
            return Err(Exception::illegal(
                "a value starts with `-`, and the program would take it for an option; put `--` before it",
            ));
        }
        arguments.push(argument);
    }
    Ok(arguments)
}

fn is_option(argument: &str) -> bool {
    argument.len() > 1 && argument.starts_with('-') && value::decimal(&argument.into()).is_none()
}
