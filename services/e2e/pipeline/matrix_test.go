package pipeline_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// The tables exist before capture starts, and no log tells of them any more.
const existingTables = `
CREATE TABLE customers (id INT UNSIGNED PRIMARY KEY, name VARCHAR(20), tier ENUM('basic', 'gold'), note TEXT CHARSET latin1, born DATE);
CREATE TABLE orders (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, total DECIMAL(8, 2), tags SET('a', 'b'), code BINARY(3), doc JSON, at DATETIME(3));
CREATE TABLE untouched (v INT);`

const whileCapturing = `
INSERT INTO customers VALUES (4294967295, 'Zoë', 'gold', 'café', '1990-01-02'), (2, 'Bo', 'basic', NULL, NULL);
INSERT INTO orders VALUES (1, -12.50, 'a,b', 'x', '{"k": [1, 2]}', '2024-02-29 01:02:03.456');
ALTER TABLE customers ADD COLUMN unused INT FIRST;
ALTER TABLE customers DROP COLUMN unused, MODIFY born DATE AFTER id;
UPDATE customers SET name = 'Bø' WHERE id = 2;
CREATE TABLE reviews (id TINYINT UNSIGNED PRIMARY KEY, stars ENUM('low', 'high'), body VARCHAR(9) CHARSET utf8mb4);
INSERT INTO reviews VALUES (200, 'high', '🌊');`

// By the time these rows are read, the server's definitions no longer fit them.
const whileStopped = `
INSERT INTO reviews VALUES (201, 'low', 'first');
ALTER TABLE reviews MODIFY stars ENUM('none', 'low', 'high') FIRST;
INSERT INTO reviews VALUES ('none', 202, 'second');
FLUSH BINARY LOGS;
CREATE TABLE archive LIKE orders;
BEGIN;
INSERT INTO archive SELECT * FROM orders;
DELETE FROM orders;
INSERT INTO orders (total) VALUES (1);
COMMIT;
ALTER TABLE reviews MODIFY body VARCHAR(300) CHARSET utf8mb4 AFTER stars;
UPDATE customers SET id = 3 WHERE id = 2;`

func TestMatrixStockServersFromCheckToReady(t *testing.T) {
	t.Parallel()
	for _, gtid := range []bool{true, false} {
		t.Run(fmt.Sprint("gtid=", gtid), func(t *testing.T) {
			options := testbed.MySQLOptions{Stock: true, GTID: gtid}
			if !testbed.InMatrix() {
				if options.Flavour = testbed.MariaDB; !gtid {
					t.Skip("make matrix runs this")
				}
			}
			t.Parallel()
			primary := ownMySQL(t, options)
			if primary.Flavour == testbed.MariaDB {
				options.Args = []string{"--log-slave-updates"}
			}
			replica := ownMySQL(t, options)
			must(t, primary.DressAsRDS(t.Context()))
			must(t, replica.DressAsRDS(t.Context()))
			must(t, replica.ReplicateFrom(t.Context(), primary))
			t.Run("primary", func(t *testing.T) { captureStock(t, primary, primary) })
			t.Run("replica", func(t *testing.T) { captureStock(t, primary, replica) })
		})
	}
}

func captureStock(t *testing.T, primary, source *testbed.MySQL) {
	writer := newPipe(t, primary)
	p := new(*writer)
	p.mysql = source
	write := func(script string) {
		t.Helper()
		writer.exec(script)
		if source != primary {
			must(t, source.CatchUp(t.Context(), primary))
		}
	}
	write(existingTables)
	must(t, source.PurgeLogs(t.Context()))
	check := func() {
		t.Helper()
		if out, code := runCommand(t, nil, append([]string{"check", "--clickhouse", p.clickhouse.URL(p.name)}, p.captureArgs()...)...); code != 0 {
			t.Fatalf("check exits with %d:\n%s", code, out)
		}
	}
	check()

	capture := p.capture()
	p.loader()
	j := p.quality(noHealing)
	write(whileCapturing)
	p.awaitCapture()
	must(t, capture.Stop())
	must(t, primary.BeatLikeRDS(t.Context()))
	write(whileStopped)
	check()
	p.capture()
	p.verify()
	if source == primary {
		j.await("ready", "*", time.Now(), "")
	}

	// The heartbeats are also the commits without which a replica's watermark stands still.
	awaitUnderHeartbeats := func(code, table string) {
		t.Helper()
		instant := time.Now()
		eventually(t, func() error {
			must(t, primary.BeatLikeRDS(t.Context()))
			answer, err := j.ask(table, instant, "")
			if err == nil && answer.GetCode() != code {
				return fmt.Errorf("%s is not %s: %v", table, code, answer)
			}
			return err
		})
	}
	must(t, source.BeatLikeRDS(t.Context()))
	awaitUnderHeartbeats("ready", "*")
	p.expectQuery("SELECT count() FROM @.history WHERE op IN ('STATEMENT', 'GAP')", "0")

	// On a captured table such a statement does withhold readiness, unless a replica has run it and logged its rows.
	write("SET SESSION binlog_format = 'STATEMENT'; INSERT INTO untouched VALUES (1)")
	if source == primary {
		awaitUnderHeartbeats("needs_operator", "untouched")
	} else {
		p.verify()
	}
}
