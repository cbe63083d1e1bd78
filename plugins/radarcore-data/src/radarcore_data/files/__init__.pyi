from .single import read as read
from .single import write as write
