package lab

import (
	"archive/tar"
	"bytes"
	_ "crypto/sha256" // The package digest needs the hash to be linked in.
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// Image is an OCI image.
type Image struct {
	Name, Architecture string
	// Manifest has the media type, digest and size of the image's manifest.
	Manifest oci.Descriptor
	// Blobs holds the manifest, the configuration and the layers.
	Blobs map[digest.Digest][]byte
}

// BuildImage makes an image that runs command. Its first layer, which all images share, has busybox's programs in
// /bin and an empty /tmp. Any files are in a second layer, and are executable.
//
// containerd does not complete the name of an imported image, so give it in full, as in "lab.invalid/till:1".
func BuildImage(name string, command []string, files Files) (*Image, error) {
	return BuildImageFor(runtime.GOARCH, name, command, files)
}

// BuildImageFor is BuildImage for an image that claims to be of an architecture. Its programs are this machine's.
func BuildImageFor(architecture, name string, command []string, files Files) (*Image, error) {
	image := &Image{Name: name, Architecture: architecture, Blobs: map[digest.Digest][]byte{}}
	layers, err := image.addLayers(files)
	if err != nil {
		return nil, err
	}
	return image, image.addManifest(command, layers)
}

// BuildDataImage makes an image that has only some files, and so cannot run.
func BuildDataImage(name string, files Files) (*Image, error) {
	image := &Image{Name: name, Architecture: runtime.GOARCH, Blobs: map[digest.Digest][]byte{}}
	layer, err := tarOf(files)
	if err != nil {
		return nil, err
	}
	return image, image.addManifest(nil, []oci.Descriptor{image.add(oci.MediaTypeImageLayer, layer)})
}

func (i *Image) addManifest(command []string, layers []oci.Descriptor) error {
	config, err := i.addJSON(oci.MediaTypeImageConfig, i.config(command, layers))
	if err != nil {
		return err
	}
	i.Manifest, err = i.addJSON(oci.MediaTypeImageManifest, oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: oci.MediaTypeImageManifest,
		Config:    config,
		Layers:    layers,
	})
	return err
}

func (i *Image) config(command []string, layers []oci.Descriptor) oci.Image {
	config := oci.Image{
		Platform: oci.Platform{OS: "linux", Architecture: i.Architecture},
		RootFS:   oci.RootFS{Type: "layers"},
		Config: oci.ImageConfig{
			Cmd: command,
			Env: []string{"PATH=/bin"},
			// The kubelet takes two images with the same configuration for one, so the name is part of it.
			Labels: map[string]string{oci.AnnotationTitle: i.Name},
		},
	}
	// The layers are not compressed, so the digest of each is also that of its content.
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	}
	return config
}

func (i *Image) addLayers(files Files) ([]oci.Descriptor, error) {
	base, err := busyboxLayer()
	if err != nil {
		return nil, err
	}
	layers := []oci.Descriptor{i.add(oci.MediaTypeImageLayer, base)}
	if len(files) == 0 {
		return layers, nil
	}

	top, err := tarOf(files)
	if err != nil {
		return nil, err
	}
	return append(layers, i.add(oci.MediaTypeImageLayer, top)), nil
}

func (i *Image) add(mediaType string, blob []byte) oci.Descriptor {
	descriptor := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(blob), Size: int64(len(blob))}
	i.Blobs[descriptor.Digest] = blob
	return descriptor
}

func (i *Image) addJSON(mediaType string, value any) (oci.Descriptor, error) {
	blob, err := json.Marshal(value)
	if err != nil {
		return oci.Descriptor{}, err
	}
	return i.add(mediaType, blob), nil
}

// Archive returns the image as a tar of an OCI layout, which is what containerd imports.
func (i *Image) Archive() ([]byte, error) {
	named := i.Manifest
	named.Annotations = map[string]string{"io.containerd.image.name": i.Name}
	index, err := json.Marshal(oci.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		Manifests: []oci.Descriptor{named},
	})
	if err != nil {
		return nil, err
	}

	layout := Files{oci.ImageLayoutFile: `{"imageLayoutVersion": "1.0.0"}`, oci.ImageIndexFile: string(index)}
	for sum, blob := range i.Blobs {
		layout["blobs/sha256/"+sum.Encoded()] = string(blob)
	}
	return tarOf(layout)
}

// tarOf archives executable files, and then entries that have no content. The same input gives the same bytes.
func tarOf(files Files, empty ...*tar.Header) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: strings.TrimPrefix(name, "/"), Mode: 0o755, Size: int64(len(files[name]))}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write([]byte(files[name])); err != nil {
			return nil, err
		}
	}
	for _, header := range empty {
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return archive.Bytes(), nil
}
