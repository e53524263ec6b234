// Package clients_test reads one workload, in every format, with clients that we
// did not write and with the examples, and compares what they saw with MySQL's SELECT.
package clients_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// patience bounds every wait. Nothing here measures speed.
const patience = 5 * time.Minute

var (
	root, workDir string
	kafka         *testbed.Kafka
	mysql         *testbed.MySQL
	registry      *testbed.Registry
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(300) // most of the work is parsing JSON into garbage
	if err := withServers(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withServers(m *testing.M) (err error) {
	if root, err = testbed.RepositoryRoot(); err != nil {
		return err
	}
	if workDir, err = os.MkdirTemp("", "tidemark-clients-"); err != nil {
		return err
	}
	defer os.RemoveAll(workDir)
	ctx := context.Background()
	var group errgroup.Group
	group.Go(func() (err error) {
		kafka, err = testbed.StartKafka(ctx, testbed.KafkaOptions{Dir: filepath.Join(workDir, "kafka")})
		return err
	})
	group.Go(func() (err error) {
		// The value cases are written for MySQL.
		mysql, err = testbed.StartMySQL(ctx, testbed.MySQLOptions{Dir: filepath.Join(workDir, "mysql"), Flavour: testbed.MySQL84, GTID: true})
		return err
	})
	group.Go(func() error {
		_, err := testbed.Binary()
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	defer kafka.Close()
	defer mysql.Close()
	registry = testbed.StartRegistry()
	defer registry.Close()
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need skips a test whose client cannot be had, except in CI.
func need(t *testing.T, err error) {
	t.Helper()
	missing := errors.Is(err, testbed.ErrNoJava) || errors.Is(err, testbed.ErrNoPython) || errors.Is(err, exec.ErrNotFound)
	if missing && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
}

// run returns what a program prints. An error quotes what it complained of.
func run(ctx context.Context, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	// No value may depend on the reader's time zone.
	cmd.Env, cmd.Stderr = append(os.Environ(), "TZ=America/New_York"), &complaints
	output, err := cmd.Output()
	if err != nil {
		return output, fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, host.Tail(complaints.String()))
	}
	return output, nil
}

// runJava runs a source file, with settings that suit a short life.
func runJava(ctx context.Context, classPath, source string, args ...string) ([]byte, error) {
	jvm := testbed.JavaArgs(classPath, "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.io.tmpdir="+workDir, source)
	return run(ctx, "java", slices.Concat(jvm, args)...)
}

func example(path ...string) string { return filepath.Join(root, "examples", filepath.Join(path...)) }

func guide(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, "docs", "consumers.md"))
	must(t, err)
	return string(text)
}
