package testbed

import (
	"context"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
)

// InstallJarsOf is InstallJars for the dependencies that a pom.xml lists, for a
// program that is run from its source. That takes a compiler, or else it returns ErrNoJava.
func InstallJarsOf(ctx context.Context, name, pomFile string) (string, error) {
	if _, err := exec.LookPath("javac"); err != nil {
		return "", fmt.Errorf("%s %w", name, ErrNoJava)
	}
	text, err := os.ReadFile(pomFile)
	if err != nil {
		return "", err
	}
	var pom struct {
		Dependencies []struct {
			Group    string `xml:"groupId"`
			Artifact string `xml:"artifactId"`
			Version  string `xml:"version"`
		} `xml:"dependencies>dependency"`
	}
	if err := xml.Unmarshal(text, &pom); err != nil {
		return "", fmt.Errorf("read %s: %w", pomFile, err)
	}
	var artifacts []string
	for _, d := range pom.Dependencies {
		artifacts = append(artifacts, d.Group+":"+d.Artifact+":"+d.Version)
	}
	return InstallJars(ctx, name, artifacts...)
}
