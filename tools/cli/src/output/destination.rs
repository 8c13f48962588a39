//! Standard output, or a file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::interrupt;
use crate::terminal::Escaping;

pub struct Destination {
    out: BufWriter<Box<dyn Write + Send>>,
    /// The file being written, which is removed when dropped, and the name that it will take.
    draft: Option<(NamedTempFile, PathBuf)>,
}

impl Destination {
    pub fn open(file: Option<&Path>) -> io::Result<Self> {
        let Some(path) = file else { return Ok(Self::stream(io::stdout())) };
        match fs::metadata(path) {
            Ok(old) if old.is_file() => {
                // A rename would replace even a file that the user may not write.
                File::options().write(true).open(path)?;
                // Replace what a symbolic link points at, not the link.
                Self::draft(fs::canonicalize(path)?, Some(old.permissions()))
            }
            // A device or a named pipe cannot be replaced, and a directory is refused here.
            Ok(_) => Ok(Self::stream(File::options().write(true).open(path)?)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self::draft(std::path::absolute(path)?, None)
            }
            Err(error) => Err(error),
        }
    }

    fn stream(out: impl Write + IsTerminal + Send + 'static) -> Self {
        let out: Box<dyn Write + Send> =
            if out.is_terminal() { Box::new(Escaping::new(out)) } else { Box::new(out) };
        Self { out: BufWriter::new(out), draft: None }
    }

    fn draft(path: PathBuf, permissions: Option<fs::Permissions>) -> io::Result<Self> {
        interrupt::catch();
        let folder = path.parent().unwrap_or(&path);
        // Made by hand to get the usual permissions, where a temporary file would be private.
        let draft =
            tempfile::Builder::new().prefix(".bergy-").make_in(folder, |path| File::create_new(path))?;
        if let Some(permissions) = permissions {
            // Some file systems, such as a memory card's, have none to set.
            let _ = draft.as_file().set_permissions(permissions);
        }
        Ok(Self { out: BufWriter::new(Box::new(draft.as_file().try_clone()?)), draft: Some((draft, path)) })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()?;
        drop(self.out);
        if let Some((draft, path)) = self.draft {
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            // A cursor may advance next, so the name must survive a power cut too. Windows opens no directory.
            if let Some(Ok(folder)) = path.parent().map(File::open) {
                folder.sync_all().or_else(|error| {
                    if error.kind() == io::ErrorKind::InvalidInput { Ok(()) } else { Err(error) }
                })?;
            }
        }
        Ok(())
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
