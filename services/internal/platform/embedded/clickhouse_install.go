package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const (
	engineVersion = "26.7.3-stable.1"
	engineFile    = "libchdb.so"
)

// enginePackages names ClickHouse's npm package of its engine for each platform.
var enginePackages = map[string]string{
	"linux/amd64":  "@chdb/lib-linux-x64-gnu",
	"linux/arm64":  "@chdb/lib-linux-arm64-gnu",
	"darwin/amd64": "@chdb/lib-darwin-x64",
	"darwin/arm64": "@chdb/lib-darwin-arm64",
}

// installEngine returns the path of the engine's library, fetching it on first use.
func installEngine(ctx context.Context, log *zap.Logger) (string, error) {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	pkg, ok := enginePackages[platform]
	if !ok {
		return "", fmt.Errorf("there is no engine for %s: name a ClickHouse server with --clickhouse", platform)
	}
	dir, err := host.Install(ctx, "chdb-"+engineVersion+"-"+runtime.GOARCH, func(dir string) error {
		if _, err := exec.LookPath("npm"); err != nil {
			return errors.New("the engine is fetched with npm, which is not on PATH: " +
				"install Node.js, or name a ClickHouse server with --clickhouse")
		}
		spec := pkg + "@" + engineVersion
		log.Info("installing the ClickHouse engine with npm; this happens once and takes about 600 MB",
			zap.String("package", spec), zap.String("into", dir))
		err := host.Run(exec.CommandContext(ctx, "npm", "install", "--prefix", dir,
			"--no-save", "--ignore-scripts", "--no-audit", "--no-fund", spec))
		if err != nil {
			return err
		}
		return os.Rename(filepath.Join(dir, "node_modules", pkg, engineFile), filepath.Join(dir, engineFile))
	})
	return filepath.Join(dir, engineFile), err
}
