package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

var mariadbPackages = []string{"mariadb-server-core", "mariadb-server", "mariadb-client-core", "mariadb-client"}

// launcher stands in for an unpacked program, to show it the libraries unpacked with it.
const launcher = `#!/bin/sh
for dir in "${0%/*}"/../lib/*-linux-gnu* "${0%/*}"/../../lib/*-linux-gnu*; do
  LD_LIBRARY_PATH="$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
export LD_LIBRARY_PATH
exec "$0.real" "$@"
`

// findMariaDB takes MariaDB from PATH, or else unpacks the system's packages
// into the cache, which needs no root and starts no service.
func findMariaDB(ctx context.Context) (mysqlPrograms, error) {
	p := mysqlPrograms{flavour: MariaDB}
	if p.lookPath("mariadbd", "mariadb", "mariadb-binlog") {
		server, err := filepath.EvalSymlinks(p.server)
		p.base = filepath.Dir(filepath.Dir(server))
		return p, err
	}
	dir, err := host.Install(ctx, cacheName("mariadb", append([]string{launcher}, mariadbPackages...)...), func(dir string) error {
		notify("unpacking MariaDB's packages into %s", dir)
		return unpackMariaDB(ctx, dir)
	})
	if err != nil {
		return p, fmt.Errorf("%w\nput MariaDB's mariadbd, mariadb and mariadb-binlog on PATH, or on Debian run apt-get update", err)
	}
	return unpackedMariaDB(dir), nil
}

func unpackedMariaDB(dir string) mysqlPrograms {
	base := filepath.Join(dir, "usr")
	return mysqlPrograms{
		flavour: MariaDB, base: base, server: filepath.Join(base, "sbin", "mariadbd"),
		client: filepath.Join(base, "bin", "mariadb"), binlog: filepath.Join(base, "bin", "mariadb-binlog"),
	}
}

func unpackMariaDB(ctx context.Context, dir string) error {
	libraries, err := missingLibraries(ctx, "mariadb-server-core", "mariadb-client-core")
	if err != nil {
		return err
	}
	download := exec.CommandContext(ctx, "apt-get", append(append([]string{"download", "-qq"}, mariadbPackages...), libraries...)...)
	download.Dir = dir
	if err := host.Run(download); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		archive := filepath.Join(dir, entry.Name())
		if err := host.Run(exec.CommandContext(ctx, "dpkg-deb", "--extract", archive, dir)); err != nil {
			return err
		}
		if err := os.Remove(archive); err != nil {
			return err
		}
	}
	p := unpackedMariaDB(dir)
	for _, program := range []string{p.server, p.client, p.binlog} {
		if err := os.Rename(program, program+".real"); err != nil {
			return err
		}
		if err := os.WriteFile(program, []byte(launcher), 0o700); err != nil { //nolint:gosec // it is a program
			return err
		}
	}
	return nil
}

var plannedLibrary = regexp.MustCompile(`(?m)^Inst (lib\S+) \(`)

// missingLibraries asks apt which libraries the packages need and the system lacks.
func missingLibraries(ctx context.Context, packages ...string) ([]string, error) {
	args := append([]string{"install", "--simulate", "--no-install-recommends"}, packages...)
	plan, err := exec.CommandContext(ctx, "apt-get", args...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("apt-get: %w\n%s", err, host.Tail(string(plan)))
	}
	var libraries []string
	for _, match := range plannedLibrary.FindAllSubmatch(plan, -1) {
		libraries = append(libraries, string(match[1]))
	}
	return libraries, nil
}

func (p mysqlPrograms) initializeMariaDB(ctx context.Context, dataDir string) error {
	args := append(MariaDB.storageArgs(dataDir), "--basedir="+p.base, "--tmpdir="+filepath.Dir(dataDir), "--skip-test-db", "--skip-name-resolve")
	return host.Run(exec.CommandContext(ctx, filepath.Join(p.base, "bin", "mariadb-install-db"), args...))
}
