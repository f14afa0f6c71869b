mod image;
mod keys;
mod loading;
mod running;
mod strict;
