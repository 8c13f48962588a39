//! This test binary as a second process.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};

use crate::campaign::PATIENCE;

/// Set in a child, to what its parent wants of it.
const ROLE: &str = "BERGY_TEST_ROLE";
/// Tells a child's answers from what the test harness prints.
const MARK: &str = "answer: ";

/// What this process was started for, if it is a child.
pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// Sends a line to the parent.
pub fn answer(text: &str) {
    println!("{MARK}{text}");
}

/// Killed when dropped.
pub struct Child {
    process: std::process::Child,
    answers: Receiver<String>,
}

impl Child {
    /// Runs one test of this binary, in which [`role`] returns `role`.
    pub fn start(test: &str, role: &str) -> Child {
        let mut command = bergy_tests::this_test_binary().unwrap();
        command.args([test, "--exact", "--nocapture"]).env(ROLE, role);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, answers)) = (BufReader::new(process.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            let lines = output.lines().map_while(Result::ok);
            lines
                .filter_map(|line| Some(line.split_once(MARK)?.1.to_owned()))
                .try_for_each(|text| sender.send(text))
        });
        Child { process, answers }
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Its standard input, which then stays open after it is killed.
    pub fn take_input(&mut self) -> std::process::ChildStdin {
        self.process.stdin.take().unwrap()
    }

    /// Waits for the next answer.
    pub fn hear(&mut self) -> String {
        self.answers.recv_timeout(PATIENCE).unwrap_or_else(|why| {
            let _ = self.process.kill();
            panic!("no answer from the child: {why}. It ended with {:?}", self.process.wait())
        })
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.tell(line);
        self.hear()
    }

    /// The answers that have come already.
    pub fn heard(&mut self) -> Vec<String> {
        self.answers.try_iter().collect()
    }

    #[expect(unsafe_code, reason = "the standard library sends only SIGKILL")]
    pub fn signal(&self, signal: i32) {
        // SAFETY: the call takes only numbers. The child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.process.id().try_into().unwrap(), signal) }, 0);
    }

    /// Sends SIGKILL, and returns the answers that were not yet heard.
    pub fn kill(&mut self) -> Vec<String> {
        assert_eq!(self.process.try_wait().unwrap(), None, "the child ended by itself");
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        self.answers.iter().collect()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Both fail only if it is gone already.
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// Runs the body of the calling test in a process of its own.
pub fn alone(body: impl FnOnce()) {
    if role().is_some() {
        body();
        answer("passed");
    } else {
        let test = std::thread::current();
        assert_eq!(Child::start(test.name().unwrap(), "alone").hear(), "passed");
    }
}
