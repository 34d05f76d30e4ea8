// Command windlass keeps clusters, the cloud under them and the apps on them
// equal to a git repository.
package main

import (
	"os"

	"github.com/windlass-cd/windlass/internal/cli"
	"github.com/windlass-cd/windlass/internal/render"
)

// version is set by a release build, with -ldflags "-X main.version=v1.2.3".
var version string

func main() {
	render.ServeIfChild()
	os.Exit(cli.Main(version))
}
