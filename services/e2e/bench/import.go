package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const (
	printingSide = "mysqlbinlog"
	importSide   = "import"
)

// measureImport times whole commands on the OLTP file, from launch to exit.
func (b *bench) measureImport(ctx context.Context) error {
	source, err := b.openSource(ctx, oltp, fullMetadata)
	if err != nil {
		return err
	}
	source.close() // only its file is needed
	described := source.binlog
	described.Workload = importing
	for run := range b.runs {
		for _, side := range []string{printingSide, importSide} {
			r, err := b.drain(ctx, source, side, 0)
			if err != nil {
				return err
			}
			log.Printf("%s, run %d of %d: %.2f s", side, run+1, b.runs, r.elapsed.Seconds())
			b.report.add(described, side, r)
		}
	}
	return nil
}

// drainByPrinting sends the text to the null device, where it costs least.
func drainByPrinting(ctx context.Context, t *trial) (result, error) {
	return t.timeCommand(printingSide, exec.CommandContext(ctx, t.source.BinlogProgram(), "--no-defaults", "-v", t.source.BinlogPath(firstBinlog)))
}

// drainByImport includes the start, the work and the shutdown of the embedded ClickHouse.
func drainByImport(ctx context.Context, t *trial) (result, error) {
	binary, err := testbed.Binary()
	if err != nil {
		return result{}, err
	}
	command := func(args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, binary, append([]string{"import", "--data-dir", filepath.Join(t.dir, "data")}, args...)...)
	}
	r, err := t.timeCommand("import and ClickHouse", command(t.source.BinlogPath(firstBinlog)))
	if err != nil {
		return result{}, err
	}
	check := command("--query", "SELECT uniqExact(gsn) AS changes FROM "+rowChanges)
	check.Stderr = os.Stderr
	output, err := check.Output()
	if err != nil {
		return result{}, err
	}
	changes, err := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(string(output), "changes")), 10, 64)
	if err != nil {
		return result{}, err
	}
	return r, expectCount("changes in history", changes, t.source.binlog.Changes)
}

// timeCommand counts the CPU of the command and of the children that it waits for.
func (t *trial) timeCommand(name string, cmd *exec.Cmd) (result, error) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	launched := time.Now()
	if err := cmd.Run(); err != nil {
		return result{}, fmt.Errorf("%w\n%s", err, host.Tail(complaints.String()))
	}
	elapsed := time.Since(launched)
	return result{
		elapsed: elapsed, withStartUp: elapsed, rate: float64(t.source.binlog.Changes) / elapsed.Seconds(),
		usage: map[string]testbed.Usage{name: {CPU: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}},
	}, nil
}
