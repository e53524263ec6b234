package testbed

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

const apicurioVersion = "2.3.1.Final"

// Apicurio is a real schema registry, which keeps its schemas in memory.
type Apicurio struct {
	*Process
	// URL is that of its Confluent-compatible API.
	URL string
}

// StartApicurio starts Apicurio Registry with Confluent's default rule, BACKWARD.
// It returns ErrNoJava without Java or Maven.
func StartApicurio(ctx context.Context, dir string) (*Apicurio, error) {
	jar, err := installApicurio(ctx)
	if err != nil {
		return nil, err
	}
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	ip, port, _ := net.SplitHostPort(addr)
	a := &Apicurio{URL: "http://" + addr + "/apis/ccompat/v6"}
	a.Process, err = StartServer(ctx, ProcessOptions{Path: "java", LogFile: filepath.Join(dir, "apicurio.log"), Args: []string{
		"-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + dir,
		"-Dquarkus.http.host=" + ip, "-Dquarkus.http.port=" + port, "-Dregistry.rules.global.compatibility=BACKWARD", "-Dregistry.rules.global.validity=FULL",
		"-jar", jar,
	}}, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL+"/subjects", nil)
		if err == nil {
			_, err = host.Fetch(request)
		}
		return err
	})
	return a, err
}

func installApicurio(ctx context.Context) (jar string, err error) {
	const name = "apicurio-registry-app-" + apicurioVersion
	for _, program := range []string{"java", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("%s %w", name, ErrNoJava)
		}
	}
	dir, err := host.Install(ctx, name, func(dir string) error {
		notify("installing %s with Maven into %s", name, dir)
		fetch := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy",
			"-Dartifact=io.apicurio:apicurio-registry-app:"+apicurioVersion+":tar.gz:all", "-DoutputDirectory="+dir)
		fetch.Dir = dir
		if err := host.Run(fetch); err != nil {
			return err
		}
		return host.Run(exec.CommandContext(ctx, "tar", "-xzf", filepath.Join(dir, name+"-all.tar.gz"), "-C", dir))
	})
	return filepath.Join(dir, name+"-runner.jar"), err
}
