package testbed

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const rootModule = "github.com/tidemark-cdc/tidemark"

// Binary returns the path of the tidemark program: the variable E2E_BINARY if it
// is set, else bin/tidemark in this checkout, brought up to date once a process.
func Binary() (string, error) { return binaryOnce() }

var binaryOnce = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("E2E_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := RepositoryRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "tidemark")
	// Test packages run in parallel, and all build to this path.
	lock, err := host.Lock(context.Background(), path+".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	build := exec.Command("go", "build", "-o", path, "./services/tidemark")
	build.Dir = root
	return path, host.Run(build)
})

// RepositoryRoot returns the top folder of the checkout that we run in.
func RepositoryRoot() (string, error) {
	output, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", rootModule).Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w; run this inside it, with go on PATH", err)
	}
	return strings.TrimSpace(string(output)), nil
}

// Service is a tidemark command that serves health and metrics.
type Service struct {
	*Process

	// Addr is the host:port given to --listen.
	Addr string
}

// StartService runs tidemark with the arguments and a free --listen address. It
// does not wait: see AwaitReady.
func StartService(logFile string, args ...string) (*Service, error) {
	return StartServiceWithEnv(logFile, nil, args...)
}

// StartServiceWithEnv is StartService with further KEY=value variables.
func StartServiceWithEnv(logFile string, env []string, args ...string) (*Service, error) {
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	args = slices.Concat(args, []string{"--listen", addr})
	process, err := StartProcess(ProcessOptions{Path: binary, Args: args, Env: env, LogFile: logFile})
	if err != nil {
		return nil, err
	}
	return &Service{Process: process, Addr: addr}, nil
}

// AwaitReady waits until /readyz answers 200, and fails early if the service exits.
func (s *Service) AwaitReady(ctx context.Context) error {
	return s.Await(ctx, func(ctx context.Context) error {
		_, err := s.Get(ctx, "/readyz")
		return err
	})
}

// Get fetches a path from the service. Any status but 2xx is an error.
func (s *Service) Get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Addr+path, nil)
	if err != nil {
		return nil, err
	}
	return host.Fetch(request)
}

// Metric returns a counter or gauge summed over its labels, 0 if it is not there yet.
func (s *Service) Metric(ctx context.Context, name string) (float64, error) {
	page, err := s.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	var sum float64
	for line := range strings.Lines(string(page)) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, fmt.Errorf("metric %s: %w", name, err)
		}
		sum += value
	}
	return sum, nil
}
