//! A prompt or few-shot file, in no particular format.

mod calls;
mod literal;

pub(super) use self::calls::ExampleCall;

pub(super) struct Prompt<'a> {
    pub text: &'a str,
    /// In the order of the text.
    pub calls: Vec<ExampleCall>,
    line_breaks: Vec<usize>,
}

impl<'a> Prompt<'a> {
    pub fn new(text: &'a str, is_tool: &dyn Fn(&str) -> bool) -> Self {
        let line_breaks = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Self { text, calls: calls::example_calls(text, is_tool), line_breaks }
    }

    /// The call whose arguments `offset` is in.
    pub fn call_at(&self, offset: usize) -> Option<&ExampleCall> {
        let next = self.calls.partition_point(|call| call.span.end <= offset);
        self.calls.get(next).filter(|call| call.span.contains(&offset))
    }

    /// The line, from one, that `offset` is on.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line_breaks.partition_point(|line_break| *line_break < offset) + 1
    }
}
