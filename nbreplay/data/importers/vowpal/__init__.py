"""The parts of Vowpal Wabbit's formats, for `import vw` and `import dsjson`."""
