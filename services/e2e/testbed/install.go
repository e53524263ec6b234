package testbed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

// ErrNoJava means that a Java program cannot be installed or run here.
var ErrNoJava = errors.New("needs a JDK, 17 or later, and Maven on PATH (on Debian: apt-get install default-jdk-headless maven)")

func notify(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "testbed: "+format+"\n", args...)
}

// cacheName ties a cache folder's name to what goes into it.
func cacheName(name string, content ...string) string {
	digest := sha256.Sum256([]byte(strings.Join(content, "\n")))
	return fmt.Sprintf("%s-%x", name, digest[:4])
}

// installConda installs conda-forge packages once and returns their bin folder.
func installConda(ctx context.Context, name string, packages ...string) (string, error) {
	dir, err := host.Install(ctx, cacheName(name, packages...), func(dir string) error {
		for _, installer := range []string{"micromamba", "mamba", "conda"} {
			if _, err := exec.LookPath(installer); err != nil {
				continue
			}
			notify("installing %s with %s into %s", strings.Join(packages, " "), installer, dir)
			args := []string{"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
				"--override-channels", "--channel", "conda-forge"}
			return host.Run(exec.CommandContext(ctx, installer, append(args, packages...)...))
		}
		return errors.New("none of micromamba, mamba and conda is on PATH")
	})
	return filepath.Join(dir, "env", "bin"), err
}

// InstallJars fetches Maven artifacts, each group:artifact:version, with their
// dependencies and a logger, once. It returns their class path, or ErrNoJava.
func InstallJars(ctx context.Context, name string, artifacts ...string) (string, error) {
	if _, err := exec.LookPath("java"); err != nil {
		return "", fmt.Errorf("%s %w", name, ErrNoJava)
	}
	var pom strings.Builder
	pom.WriteString("<project><modelVersion>4.0.0</modelVersion><groupId>testbed</groupId>" +
		"<artifactId>jars</artifactId><version>1</version><dependencies>\n")
	for _, artifact := range append([]string{"org.slf4j:slf4j-simple:1.7.36", "org.slf4j:slf4j-api:1.7.36"}, artifacts...) {
		parts := strings.Split(artifact, ":")
		if len(parts) != 3 {
			return "", fmt.Errorf("artifact %q is not group:artifact:version", artifact)
		}
		fmt.Fprintf(&pom, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			parts[0], parts[1], parts[2])
	}
	pom.WriteString("</dependencies></project>\n")

	dir, err := host.Install(ctx, cacheName(name, pom.String()), func(dir string) error {
		if _, err := exec.LookPath("mvn"); err != nil {
			return ErrNoJava
		}
		notify("installing %s with Maven into %s", strings.Join(artifacts, " "), dir)
		path := filepath.Join(dir, "pom.xml")
		if err := os.WriteFile(path, []byte(pom.String()), 0o600); err != nil {
			return err
		}
		return host.Run(exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", path,
			"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory="+filepath.Join(dir, "jars")))
	})
	return filepath.Join(dir, "jars", "*"), err
}

// JavaArgs returns the first arguments of a JVM that uses what InstallJars
// installed, logs only warnings and stays on IPv4.
func JavaArgs(classPath string, more ...string) []string {
	return append([]string{
		"-cp", classPath, "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
	}, more...)
}

// WriteProperties writes a Java properties file. Later maps override earlier ones.
func WriteProperties(path string, layers ...map[string]string) error {
	var text strings.Builder
	for _, layer := range layers {
		for key, value := range layer {
			fmt.Fprintf(&text, "%s=%s\n", key, strings.ReplaceAll(value, `\`, `\\`))
		}
	}
	return os.WriteFile(path, []byte(text.String()), 0o600)
}
