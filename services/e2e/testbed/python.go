package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// ErrNoPython means that Python packages cannot be installed here.
var ErrNoPython = errors.New("needs python3 with venv on PATH (on Debian: apt-get install python3-venv)")

// InstallPython installs a requirements file from PyPI into an environment of its
// own, once. It returns that environment's interpreter, or ErrNoPython.
func InstallPython(ctx context.Context, name, requirementsFile string) (string, error) {
	requirements, err := os.ReadFile(requirementsFile)
	if err != nil {
		return "", err
	}
	// An environment links to the interpreter that made it, and is lost with it.
	base, err := exec.CommandContext(ctx, "python3", "-c", "import ensurepip, sys, venv; print(sys.executable, sys.version)").Output()
	if err != nil {
		return "", fmt.Errorf("%s %w", name, ErrNoPython)
	}
	interpreter := func(dir string) string { return filepath.Join(dir, "env", "bin", "python") }
	dir, err := host.Install(ctx, cacheName(name, string(base), string(requirements)), func(dir string) error {
		notify("installing %s with pip into %s", requirementsFile, dir)
		if err := host.Run(exec.CommandContext(ctx, "python3", "-m", "venv", filepath.Join(dir, "env"))); err != nil {
			return err
		}
		return host.Run(exec.CommandContext(ctx, interpreter(dir), "-m", "pip", "install", "--quiet", "--requirement", requirementsFile))
	})
	return interpreter(dir), err
}
