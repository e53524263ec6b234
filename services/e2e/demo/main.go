// Command demo runs a small shop on a real MySQL through `tidemark up`, shows
// its changes arriving, and at the end checks history against MySQL.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

const (
	// startTimeout leaves time to download ClickHouse on the first run.
	startTimeout   = 15 * time.Minute
	catchUpTimeout = 30 * time.Second
)

// demo is the running servers. All their files are under dir.
type demo struct {
	dir    string
	binary string
	mysql  *testbed.MySQL
	up     *testbed.Service
}

func main() {
	duration := flag.Duration("duration", 0, "end after this long, such as 20s (default: at Ctrl-C)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *duration)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, duration time.Duration) (err error) {
	var d demo
	if d.dir, err = os.MkdirTemp("", "tidemark-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(d.dir)

	fmt.Println("Building tidemark")
	if d.binary, err = testbed.Binary(); err != nil {
		return err
	}
	fmt.Println("Starting MySQL 8.4 with a small shop")
	if d.mysql, err = testbed.StartMySQL(ctx, testbed.MySQLOptions{Dir: filepath.Join(d.dir, "mysql"), GTID: true}); err != nil {
		return err
	}
	defer d.mysql.Close()
	if err := d.mysql.RunScript(ctx, strings.NewReader(shopSchema)); err != nil {
		return err
	}

	fmt.Println("Starting `tidemark up` on the embedded broker and ClickHouse (which the first run downloads)")
	d.up, err = testbed.StartServiceWithEnv(filepath.Join(d.dir, "up.log"), []string{"TIDEMARK_SOURCE=" + d.mysql.SourceURL()},
		"up", "--include", shopDatabase+".*", "--start", "earliest", "--mirror", shopDatabase+".*", "--data-dir", d.dataDir())
	if err != nil {
		return err
	}
	defer func() {
		if stopErr := d.up.Stop(); err == nil {
			err = stopErr
		}
	}()
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := d.up.AwaitReady(starting); err != nil {
		return err
	}

	d.printThingsToTry(duration)
	if err := d.showChanges(ctx, duration); err != nil {
		return err
	}
	if err := d.summarise(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	d.printNextSteps(duration)
	return nil
}

func (d *demo) dataDir() string { return filepath.Join(d.dir, "tidemark") }

func (d *demo) printThingsToTry(duration time.Duration) {
	ending := "Ctrl-C ends the demo and compares MySQL with history."
	if duration > 0 {
		ending = fmt.Sprintf("The demo ends in %s and compares MySQL with history.", duration)
	}
	fmt.Printf(`
While it runs, try these in another terminal.

  Change a row yourself:
    %[1]s -e "UPDATE shop.customers SET city = 'Bergen' WHERE id = 2"
  Follow one table:
    %[2]s tail --data-dir %[3]s shop.customers --from-start
  See everything that happened to one product:
    curl -K %[3]s/clickhouse.curl -d "SELECT time, op, after FROM tidemark.history WHERE table = 'products' AND key = '[\"2\"]' ORDER BY gsn"
  Ask whether everything up to now has provably arrived:
    %[2]s ready --data-dir %[3]s 'shop.*' --until now --wait 10s
  Query a typed mirror, see a table as it was, and compare it with MySQL:
    curl -K %[3]s/clickhouse.curl -d "SELECT city, count() FROM tidemark_shop.customers GROUP BY city"
    %[2]s asof --data-dir %[3]s shop.products --at -10s
    %[2]s verify --data-dir %[3]s --source %[6]s 'shop.*'
  See each stage's lag:
    %[2]s status --data-dir %[3]s
  Read the metrics:
    curl -s http://%[4]s/metrics | grep ^tidemark

%[5]s

`, strings.Join(d.mysql.ClientCommand(), " "), d.binary, d.dataDir(), d.up.Addr, ending, d.mysql.SourceURL())
}

func (d *demo) printNextSteps(duration time.Duration) {
	if duration > 0 {
		fmt.Println("\nRun `make demo` without DURATION to change rows and query history yourself.")
	}
	fmt.Printf(`
Next, on your own MySQL:
  %[1]s check --source mysql://USER:PASSWORD@HOST:3306
  %[1]s up    --source mysql://USER:PASSWORD@HOST:3306 --include 'DATABASE.*'
`, d.binary)
}

// showChanges runs the shop and `tidemark tail` until the time is up or ctx ends.
func (d *demo) showChanges(ctx context.Context, duration time.Duration) error {
	tail, err := testbed.StartProcess(testbed.ProcessOptions{Path: d.binary, Args: []string{"tail", "--data-dir", d.dataDir(), "--from-start"}})
	if err != nil {
		return err
	}
	defer tail.Kill()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if duration > 0 {
		defer time.AfterFunc(duration, cancel).Stop()
	}
	traded := make(chan error, 1)
	go func() { traded <- trade(ctx, d.mysql.DB) }()
	select {
	case err := <-traded:
		return err
	case <-d.up.Done():
		return d.up.Explain(errors.New("stopped early"))
	case <-tail.Done():
		return errors.New("`tidemark tail` stopped early")
	}
}

func (d *demo) summarise(ctx context.Context) error {
	var endpoints struct{ ClickHouse string }
	written, err := os.ReadFile(filepath.Join(d.dataDir(), "endpoints.json"))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(written, &endpoints); err != nil {
		return err
	}
	history, err := openHistory(endpoints.ClickHouse)
	if err != nil {
		return err
	}
	defer history.Close()

	// The last changes are still on their way, so a difference counts only if it lasts.
	patience, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	var last comparison
	err = d.up.Await(patience, func(context.Context) (err error) {
		last, err = compare(ctx, d.mysql.DB, history)
		return err
	})
	last.print(os.Stdout)
	if err == nil {
		fmt.Println("\nReplaying history gives exactly what MySQL holds, in every column of every row.")
	}
	return err
}
