package main

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"
)

// storage is the size of history once its TTL rule has recompressed it.
type storage struct {
	codec                     string
	historyBytes, binlogBytes int64
}

// weighHistory loads the binlog in a run of its own, since recompressing at once
// would slow a timed one.
func weighHistory(ctx context.Context, t *trial) error {
	const recompressAfter = time.Second
	const activeParts = " FROM system.parts WHERE active AND database = '" + historyDatabase + "' AND table = 'history_rows'"
	log.Print("loading history again, to weigh it after recompression")
	p := &pipeline{trial: t}
	defer p.close()
	if err := p.startLoader(ctx, "--recompress-after", recompressAfter.String()); err != nil {
		return err
	}
	if _, err := p.drain(ctx); err != nil {
		return err
	}
	if err := p.expectHistory(ctx, t.source.binlog.Changes); err != nil {
		return err
	}

	// A merge of rows that are due takes its codec from the TTL rule.
	time.Sleep(recompressAfter + time.Second)
	if _, err := p.clickHouse.Query(ctx, "OPTIMIZE TABLE "+historyDatabase+".history_rows FINAL"); err != nil {
		return err
	}
	codec, err := p.clickHouse.Query(ctx, "SELECT DISTINCT default_compression_codec"+activeParts)
	if err != nil {
		return err
	}
	definition, err := p.clickHouse.Query(ctx, "SHOW CREATE TABLE "+historyDatabase+".history_rows")
	if err != nil {
		return err
	}
	if !strings.Contains(definition, "RECOMPRESS CODEC("+codec+")") {
		return fmt.Errorf("history's parts use %q, which is not the codec of a TTL rule in: %s", codec, definition)
	}
	size, err := p.queryNumber(ctx, "SELECT sum(bytes_on_disk)"+activeParts)
	if err == nil {
		t.report.storage = &storage{codec: codec, historyBytes: size, binlogBytes: t.source.binlog.Bytes}
	}
	return err
}
