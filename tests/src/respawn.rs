//! Starting the running test binary again.

use std::process::Command;

/// A command that runs this binary, under the emulator in `BERGY_TEST_RUNNER` if there is one.
pub fn this_test_binary() -> std::io::Result<Command> {
    let binary = std::env::current_exe()?;
    let Some(runner) = std::env::var_os("BERGY_TEST_RUNNER") else { return Ok(Command::new(binary)) };
    let mut command = Command::new(runner);
    command.arg(binary);
    Ok(command)
}
