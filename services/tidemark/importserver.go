package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"go.uber.org/zap/zapcore"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// importServer is the ClickHouse that an import writes to.
type importServer struct {
	clickhouse.Config
	dataDir string
	// engine is nil unless this process started it.
	engine *embedded.ClickHouse
	// borrowed says that another process has the embedded one.
	borrowed bool
}

func (c *importCommand) openServer(ctx context.Context, mayCreate bool) (s *importServer, err error) {
	s = &importServer{dataDir: c.dataDir}
	if c.clickhouse == "" {
		if !mayCreate && !host.Exists(engineDir(c.dataDir)) {
			return nil, fmt.Errorf("nothing has been imported into %s: name binlog files, or give the --data-dir that they went to", c.dataDir)
		}
		log, err := run.NewLogger(zapcore.InfoLevel, "text")
		if err != nil {
			return nil, err
		}
		if s.engine, s.Config, err = startEngine(ctx, c.dataDir, log); !errors.Is(err, host.ErrLocked) {
			return s, err
		}
		if s.borrowed = c.useEmbedded() == nil && c.clickhouse != ""; !s.borrowed {
			return nil, err
		}
		fmt.Fprintf(os.Stderr, "Using the ClickHouse of the Tidemark that is running in %s.\n", oneLine(c.dataDir))
	}
	if s.Config, err = clickhouse.ParseURL(c.clickhouse, c.clickhousePassword); err != nil {
		return nil, fmt.Errorf("the URL of clickhouse %w", err)
	}
	return s, nil
}

func (s *importServer) close() error {
	if s.engine == nil {
		return nil
	}
	return s.engine.Close()
}

// serve says how to connect, and keeps our engine running until ctx ends.
func (s *importServer) serve(ctx context.Context) error {
	if s.borrowed {
		fmt.Fprintln(os.Stderr, "It keeps running. Query history with:", curlExample(s.dataDir))
		return nil
	}
	withdraw, err := endpoints{ClickHouse: s.engine.URL(embeddedDatabase)}.publish(s.dataDir)
	if err != nil {
		return err
	}
	defer withdraw()
	fmt.Fprintf(os.Stderr, "ClickHouse is running until you press Ctrl-C. Query history with:\n  %s\n"+
		"Other clients: native %s, HTTP %s, database %s, user %s, and the password in %s.\n",
		curlExample(s.dataDir), s.engine.Addr, s.engine.HTTPAddr, embeddedDatabase, s.engine.User, curlFile(s.dataDir))
	select {
	case <-ctx.Done():
		return nil
	case <-s.engine.Done():
		return errEngineExited
	}
}
