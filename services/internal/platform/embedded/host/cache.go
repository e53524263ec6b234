// Package host has what running a server on this machine takes: a cache of
// installed programs, directory locks, free ports, and waiting for readiness.
package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Install returns the folder called name in the user's cache, calling fill to
// populate it on first use. The name must change whenever the content would.
//
// Callers never see a partly filled folder, even with concurrent or killed
// processes. It is filled in place, because conda prefixes cannot be moved.
func Install(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no cache folder to install %s into: %w; set HOME or XDG_CACHE_HOME", name, err)
	}
	dir := filepath.Join(cache, "tidemark", name)
	marker := filepath.Join(dir, ".complete")
	if Exists(marker) {
		return dir, nil
	}

	lock, err := Lock(ctx, dir+".lock")
	if err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	defer lock.Close()
	if Exists(marker) {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", fmt.Errorf("remove an interrupted install: %w", err)
	}
	if err := os.Mkdir(dir, 0o750); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, os.WriteFile(marker, nil, 0o600)
}

// Run runs a command to its end and, if it fails, quotes the end of its output.
func Run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, Tail(string(output)))
	}
	return nil
}

// Tail returns the last lines of a program's output, for quoting in an error.
func Tail(output string) string {
	const keep = 20
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "\n")
}

// Exists reports whether there is a file or folder at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
