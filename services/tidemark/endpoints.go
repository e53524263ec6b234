package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
)

const embeddedDatabase = "tidemark"

// endpoints tells other commands where a running `up` has its embedded servers.
type endpoints struct {
	Kafka      string `json:"kafka,omitempty"`
	ClickHouse string `json:"clickhouse,omitempty"`
	Quality    string `json:"quality"`
	Namespace  string `json:"namespace"`
}

func endpointsFile(dataDir string) string { return filepath.Join(dataDir, "endpoints.json") }
func curlFile(dataDir string) string      { return filepath.Join(dataDir, "clickhouse.curl") }

func (e endpoints) publish(dataDir string) (withdraw func(), err error) {
	text, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	return func() { _ = os.Remove(endpointsFile(dataDir)) }, os.WriteFile(endpointsFile(dataDir), text, 0o600)
}

var errEngineExited = errors.New("the embedded ClickHouse has exited")

func engineDir(dataDir string) string { return filepath.Join(dataDir, "clickhouse") }

// startEngine starts the embedded ClickHouse of a data folder.
func startEngine(ctx context.Context, dataDir string, log *zap.Logger) (*embedded.ClickHouse, clickhouse.Config, error) {
	engine, err := embedded.StartClickHouse(ctx, embedded.ClickHouseConfig{Dir: engineDir(dataDir), Log: log})
	if err != nil {
		return nil, clickhouse.Config{}, err
	}
	cfg, err := clickhouse.ParseURL(engine.URL(embeddedDatabase), "")
	if err = cmp.Or(err, writeCurlFile(dataDir, engine)); err != nil {
		return nil, cfg, errors.Join(err, engine.Close())
	}
	return engine, cfg, nil
}

func curlExample(dataDir string) string {
	return "curl -K " + shellWord(curlFile(dataDir)) + " -d 'SELECT * FROM history LIMIT 5 FORMAT Vertical'"
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord keeps a path one word in a command that a user will paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(oneLine(text), "'", `'\''`) + "'"
}

// writeCurlFile lets users query the engine with no password on a command line.
func writeCurlFile(dataDir string, engine *embedded.ClickHouse) error {
	text := fmt.Sprintf("url = \"http://%s/?database=%s\"\nuser = \"%s:%s\"\nsilent\nshow-error\n", engine.HTTPAddr, embeddedDatabase, engine.User, engine.Password)
	return os.WriteFile(curlFile(dataDir), []byte(text), 0o600)
}

// useEmbedded fills the servers that are not set from a running `up`, if any.
func (o *options) useEmbedded() error {
	text, err := os.ReadFile(endpointsFile(o.dataDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var e endpoints
	if err == nil {
		err = json.Unmarshal(text, &e)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", endpointsFile(o.dataDir), err)
	}
	if len(o.kafka) == 0 && e.Kafka != "" {
		o.kafka = []string{e.Kafka}
		if !o.groups[commonFlags].Changed("namespace") {
			o.namespace = e.Namespace
		}
	}
	o.qualityURL = cmp.Or(o.qualityURL, e.Quality)
	if o.clickhouse == "" {
		o.clickhouse, o.clickhousePassword = e.ClickHouse, ""
	}
	return nil
}
