package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const (
	database    = "sbtest"
	tables      = 4
	firstBinlog = "binlog.000001"

	oltpTableRows    = 100_000
	oltpTransactions = 251_000 // of four changes, bar the few that race with another
	bulkTableRows    = 500_000

	// Values of binlog_row_metadata.
	fullMetadata    = "full"
	minimalMetadata = "minimal"
)

// binlog describes what a workload logged, as go-mysql's stock parser counts it.
type binlog struct {
	Workload  string
	Changes   int64
	RowEvents int64
	Bytes     int64
}

// source is a MySQL server whose binlog holds one workload and nothing else.
type source struct {
	*testbed.MySQL

	binlog binlog
	lock   *os.File
	// minimal has the same workload logged with minimal metadata, if a side needs it.
	minimal *source
}

func (b *bench) openSource(ctx context.Context, workload, metadata string) (s *source, err error) {
	logged, args := workload, []string{"--binlog-row-metadata=" + metadata}
	if workload == snapshot { // of the tables that the bulk load left
		logged, args = bulk, append(args, "--innodb-buffer-pool-size=1G")
	}
	generate := func(dir string) error { return generateBinlog(ctx, dir, logged, metadata, b.scale) }
	name := fmt.Sprintf("bench-%s-%s-%g", logged, metadata, b.scale)
	dir := filepath.Join(b.dir, name)
	if b.cache {
		dir, err = host.Install(ctx, name, generate)
	} else if !host.Exists(dir) {
		err = generate(dir)
	}
	if err != nil {
		return nil, err
	}

	s = &source{}
	description, err := os.ReadFile(filepath.Join(dir, "binlog.json"))
	if err == nil {
		err = json.Unmarshal(description, &s.binlog)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; delete %s to generate it again", err, dir)
	}
	s.binlog.Workload = workload
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if s.lock, err = host.Lock(brief, filepath.Join(dir, "lock")); err != nil {
		return nil, fmt.Errorf("%w; wait for the other benchmark, or pass -cache=false", err)
	}
	if s.MySQL, err = startMySQL(ctx, dir, args...); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	// One read brings the files into the page cache, or the tables into the buffer pool,
	// so that the first side does not pay for it.
	if _, err := drainRaw(ctx, &trial{bench: b, source: s}); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *source) isSnapshot() bool { return s.binlog.Workload == snapshot }

func (s *source) close() {
	_ = s.Stop() // cleanly, or the next start would scan the binlog to recover
	s.Close()
	_ = s.lock.Close()
}

func startMySQL(ctx context.Context, dir string, args ...string) (*testbed.MySQL, error) {
	return testbed.StartMySQL(ctx, testbed.MySQLOptions{Dir: dir, GTID: true, Args: append(args, "--binlog-expire-logs-seconds=0")})
}

func generateBinlog(ctx context.Context, dir, workload, metadata string, scale float64) error {
	if _, err := exec.LookPath("sysbench"); err != nil {
		return errors.New("sysbench is not on PATH (on Debian: apt-get install sysbench)")
	}
	log.Printf("generating the %s binlog with sysbench in %s", workload, dir)
	server, err := startMySQL(ctx, dir, "--binlog-row-metadata="+metadata, "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=512M")
	if err != nil {
		return err
	}
	defer server.Close()
	if err := runWorkload(ctx, server, dir, workload, scale); err != nil {
		return err
	}
	if err := server.Stop(); err != nil {
		return err
	}
	counted, err := countBinlog(filepath.Join(server.DataDir, firstBinlog))
	if err != nil {
		return err
	}
	counted.Workload = workload
	description, err := json.Marshal(counted)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "binlog.json"), description, 0o600)
}

func runWorkload(ctx context.Context, server *testbed.MySQL, dir, workload string, scale float64) error {
	settings := filepath.Join(dir, "sysbench.conf")
	if err := os.WriteFile(settings, []byte("mysql-password="+server.RootPassword+"\n"), 0o600); err != nil {
		return err
	}
	sysbench := func(tableRows float64, args ...string) error {
		return host.Run(exec.CommandContext(ctx, "sysbench", append([]string{
			"oltp_write_only", "--config-file=" + settings, "--db-driver=mysql", "--mysql-host=127.0.0.1",
			fmt.Sprint("--mysql-port=", server.Port), "--mysql-user=root", "--mysql-db=" + database,
			fmt.Sprint("--tables=", tables), fmt.Sprint("--table-size=", int(tableRows*scale)),
			"--threads=4", "--rand-type=uniform",
		}, args...)...))
	}
	if _, err := server.DB.ExecContext(ctx, "CREATE DATABASE "+database); err != nil {
		return err
	}
	if workload == bulk {
		return sysbench(bulkTableRows, "prepare")
	}
	if err := sysbench(oltpTableRows, "prepare"); err != nil {
		return err
	}
	if _, err := server.DB.ExecContext(ctx, "RESET BINARY LOGS AND GTIDS"); err != nil {
		return err
	}
	return sysbench(oltpTableRows, fmt.Sprint("--events=", int(oltpTransactions*scale)), "--time=0", "run")
}

// countBinlog counts the changes in a file and in those that follow it.
func countBinlog(path string) (binlog, error) {
	var counted binlog
	for next := path; next != ""; {
		current := next
		next = ""
		err := replication.NewBinlogParser().ParseFile(current, 0, func(event *replication.BinlogEvent) error {
			counted.Bytes += int64(event.Header.EventSize)
			switch e := event.Event.(type) {
			case *replication.RotateEvent:
				next = filepath.Join(filepath.Dir(path), string(e.NextLogName))
			case *replication.RowsEvent:
				counted.RowEvents++
				changes := int64(len(e.Rows))
				if e.Type() == replication.EnumRowsEventTypeUpdate {
					changes /= 2 // a before and an after image
				}
				counted.Changes += changes
			}
			return nil
		})
		if err != nil {
			return binlog{}, fmt.Errorf("count %s: %w", current, err)
		}
	}
	return counted, nil
}

// tableName counts sysbench's tables from 0.
func tableName(i int) string { return fmt.Sprintf("%s.sbtest%d", database, i+1) }
