//! The fenced blocks of a Markdown page.

pub(super) struct Block<'a> {
    /// What follows the opening fence.
    info: &'a str,
    pub(super) text: &'a str,
}

pub(super) fn blocks(page: &str) -> impl Iterator<Item = Block<'_>> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.map(|block| {
        let (info, text) = block.split_once('\n').unwrap();
        Block { info, text }
    })
}

impl<'a> Block<'a> {
    /// The file that the block is the content of.
    pub(super) fn title(&self) -> Option<&'a str> {
        Some(self.info.split_once(" title=")?.1)
    }

    /// Each `$` line of a `console` block, with the lines that it prints.
    pub(super) fn commands(&self) -> Vec<(String, Vec<&'a str>)> {
        let mut commands: Vec<(String, Vec<_>)> = Vec::new();
        for line in self.text.lines().filter(|_| self.info == "console") {
            match (line.strip_prefix("$ "), commands.last_mut()) {
                (Some(command), _) => commands.push((command.into(), Vec::new())),
                (None, Some((command, _))) if command.ends_with('\\') => {
                    *command += &format!("\n{line}");
                }
                (None, last) => last.expect("a command comes first").1.push(line),
            }
        }
        commands
    }
}
