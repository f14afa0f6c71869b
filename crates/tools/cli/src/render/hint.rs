//! The likely reason for a mistake, where a parser's own words do not give it.

/// `cause`, which a parser gave for `line`, with what the writer can do about it.
pub(crate) fn with_hint(cause: &str, line: &str) -> String {
    let code = line.split('#').next().unwrap_or_default();
    let odd = |(column, letter)| Some((column, look_alike(letter)?));
    if let Some((column, (name, fix))) = (1..).zip(code.chars()).find_map(odd) {
        format!("{cause}; column {column} has {name}: {fix}")
    } else if code.contains('\\') && ["unicode", "escape"].iter().any(|it| cause.contains(it)) {
        format!("{cause}; in double quotes `\\` starts an escape, so write a path with `/`")
    } else if cause.contains("max recursion depth") {
        "arrays, inline tables and dotted keys nest at most 80 deep".into()
    } else {
        cause.into()
    }
}

/// What word processors, web pages and chat programs put in place of ASCII.
fn look_alike(letter: char) -> Option<(&'static str, &'static str)> {
    Some(match letter {
        '\u{2018}'..='\u{201f}' => ("a curly quote", "type a straight one"),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a typographic dash", "type `-`"),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
            ("an invisible character", "delete it")
        }
        _ if letter.is_whitespace() && !letter.is_ascii() => {
            ("a non-breaking or other special space", "type a plain one")
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_looks_right_is_named() {
        for (line, expected) in [
            ("é = “wire”", "column 5 has a curly quote"),
            ("kind =\u{a0}'wire'", "column 7 has a non-breaking"),
            ("tcp 5000–5010", "column 9 has a typographic dash"),
            ("tcp\u{200b} 80", "column 4 has an invisible"),
        ] {
            let said = with_hint("no", line);
            assert!(said.starts_with(&format!("no; {expected}")), "{said}");
        }
        assert_eq!(with_hint("no", r"café\ # it’s – fine"), "no");
    }
}
