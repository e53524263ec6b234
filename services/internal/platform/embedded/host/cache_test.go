package host

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestInstallFillsOnceAndDiscardsAFailedAttempt(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	interrupted := errors.New("interrupted")
	_, err := Install(t.Context(), "tool", func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "partial"), nil, 0o600), interrupted)
	})
	if !errors.Is(err, interrupted) {
		t.Fatalf("got %v, want the failure of fill", err)
	}

	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := Install(t.Context(), "tool", func(dir string) error {
				fills.Add(1)
				time.Sleep(50 * time.Millisecond)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o600)
			})
			if err != nil || !Exists(filepath.Join(dir, "whole")) || Exists(filepath.Join(dir, "partial")) {
				t.Errorf("%s is not a clean, whole install: %v", dir, err)
			}
		})
	}
	callers.Wait()
	if fills.Load() != 1 {
		t.Errorf("filled %d times", fills.Load())
	}
}
