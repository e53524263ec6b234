package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoRedis says that Redis's programs are not on PATH.
var ErrNoRedis = errors.New("redis-server and redis-cli are not on PATH (on Debian: apt-get install redis-server)")

// Redis is a server that keeps nothing on disk.
type Redis struct {
	*Process

	URL        string
	host, port string
}

// StartRedis starts a server and waits until it answers.
func StartRedis(ctx context.Context, dir string) (*Redis, error) {
	for _, program := range []string{"redis-server", "redis-cli"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, ErrNoRedis
		}
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	r := &Redis{URL: "redis://" + addr}
	if r.host, r.port, err = net.SplitHostPort(addr); err != nil {
		return nil, err
	}
	r.Process, err = StartServer(ctx, ProcessOptions{
		Path: "redis-server", Args: []string{"--bind", r.host, "--port", r.port, "--dir", dir, "--save", ""}, LogFile: filepath.Join(dir, "redis.log"),
	}, func(ctx context.Context) error {
		_, err := r.Do(ctx, "PING")
		return err
	})
	return r, err
}

// Do runs a command, and returns its answer with a line for each element.
func (r *Redis) Do(ctx context.Context, command ...string) (string, error) {
	output, err := exec.CommandContext(ctx, "redis-cli", append([]string{"-e", "-h", r.host, "-p", r.port}, command...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("redis-cli %s: %w: %s", command[0], err, output)
	}
	return strings.TrimSpace(string(output)), nil
}
